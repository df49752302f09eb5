#!/bin/bash
#SBATCH --mem=590M
#SBATCH --requeue
# Usage: sbatch train.sbatch WAY [MODULE]
if [ -n "$2" ]; then
    module load "$2"
fi
exec python3 -u train.py "$1"
