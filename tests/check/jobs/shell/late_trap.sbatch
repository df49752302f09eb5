#!/bin/bash
# Habit: has a trap, which bash cannot run until the foreground program has ended.
#SBATCH --time=4:00:00 --signal=B:USR1@300
trap 'scontrol requeue $SLURM_JOB_ID' USR1
bash resumes.sh
