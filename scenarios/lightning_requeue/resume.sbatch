#!/bin/bash
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --mem=2G
export OMP_NUM_THREADS=1
srun python3 -u resume.py
