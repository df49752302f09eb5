#!/bin/bash
#SBATCH --job-name=count
echo "task ${SLURM_ARRAY_TASK_ID:+$((SLURM_ARRAY_TASK_ID + ${OFFSET:-0})) }done"
