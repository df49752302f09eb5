#!/bin/bash
#SBATCH --gres=gpu:1
#SBATCH --requeue
exec python3 -u train.py "$1"
