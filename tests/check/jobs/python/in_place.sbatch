#!/bin/bash
# Habit: saves over its only checkpoint.
#SBATCH --output=logs/%j.out
module load python/3.11
srun python -u train.py
