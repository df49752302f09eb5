#!/bin/bash
#SBATCH --nodes=2
#SBATCH --no-requeue
srun bash -c 'echo "task $SLURM_PROCID is up"; sleep "$0"' "$@"
