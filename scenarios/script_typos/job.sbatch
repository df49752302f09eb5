#!/bin/bash
#SBATCH --job-name=sweep
#SBATCH --cpus-per-task=4
python3 -u report.py \
    --rate=0.1
