#!/bin/bash
#SBATCH --nodes=2
#SBATCH --time=12:00:00
#SBATCH --open-mode=append
srun --kill-on-bad-exit python sum.py "$@"
