#!/bin/bash
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --time=48:00:00
#SBATCH --signal=B:USR1@120
exec python3 -u train.py on-signal
