#!/bin/bash
#SBATCH --time=48:00:00
# Habit: runs for days, with its output buffered.
trap 'touch trapped' EXIT
/usr/bin/python3 train.py "$1"
