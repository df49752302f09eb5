#!/bin/bash
#SBATCH --nodes=2
#SBATCH --time=4:00:00
#SBATCH --requeue --open-mode=append
. /opt/slurmfault/lib/slurmfault/mitigations/requeue.sh

if [ -n "${1-}" ] && [ -z "${SLURM_RESTART_COUNT-}" ]; then
    slow=$(srun python work.py probe)
    [ -z "$slow" ] || { "$1" "$slow"; exit; }
fi
srun python work.py
