#!/bin/bash
#SBATCH --mem=100M
srun python3 checksum.py "$@"
