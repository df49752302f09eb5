#!/bin/bash
# Habit: forbids a requeue, and has its result in a log that a requeue would empty.
#SBATCH --no-requeue
#SBATCH --output=steps.txt --error=errors.txt
source ./resumes.sh
