#!/bin/bash
#SBATCH --time=48:00:00
#SBATCH --requeue
python3 -u train.py "$@"
