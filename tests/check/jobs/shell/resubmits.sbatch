#!/bin/bash
# Habit: submits itself again when it is warned of the time limit.
#SBATCH --time=4:00:00 --signal=B:USR1@300
trap 'sbatch "$0"; exit 0' USR1
source ./resumes.sh
