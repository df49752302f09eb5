#!/bin/bash
#SBATCH --requeue
#SBATCH --open-mode=append
exec python3 -u train.py "$@"
