#!/bin/bash
# Habit: forbids a requeue.
#SBATCH --no-requeue
source ./resumes.sh
