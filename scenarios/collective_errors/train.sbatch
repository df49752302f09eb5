#!/bin/bash
#SBATCH --nodes=2 --ntasks=2
export MASTER_ADDR=$SLURMD_NODENAME MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
srun --kill-on-bad-exit python train.py "$@"
