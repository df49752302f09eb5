#!/bin/bash
#SBATCH --nodes=2
#SBATCH --mem=2G
#SBATCH --requeue
#SBATCH --open-mode=append
export OMP_NUM_THREADS=1 PYTHONUNBUFFERED=1
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun --kill-on-bad-exit=1 torchrun --nnodes=2 --nproc-per-node=1 \
    --rdzv-backend=c10d --rdzv-endpoint="$first:29500" --rdzv-id="$SLURM_JOB_ID" train.py "$@"
