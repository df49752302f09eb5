#!/bin/bash
#SBATCH --cpus-per-task=1
#SBATCH --mem=200M
python3 pool.py "$@"
