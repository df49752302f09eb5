#!/bin/bash
# Habit: the same as never_warned.sbatch, with the program under srun.
srun python3 warned.py
rm -f saved.txt
mv total.txt answer.txt
