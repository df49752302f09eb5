#!/bin/bash
#SBATCH --time=10
set -e
part=${SLURM_ARRAY_TASK_ID:-${1:-0}}
sleep "${SECONDS_OF_WORK:-2}"
echo "part $part" > "draft-$SLURM_JOB_ID"
mv "draft-$SLURM_JOB_ID" "out-$part.txt"
