#!/bin/bash
#SBATCH --requeue
#SBATCH --open-mode=append
export OMP_NUM_THREADS=1
exec python3 -u simulate.py "$@"
