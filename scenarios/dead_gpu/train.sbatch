#!/bin/bash
#SBATCH --gres=gpu:1
#SBATCH --requeue
#SBATCH --open-mode=append
# Usage: sbatch train.sbatch [elsewhere]
. /opt/slurmfault/lib/slurmfault/mitigations/requeue.sh
python3 -u train.py && exit
[ "$1" != elsewhere ] || requeue_elsewhere
[ $((SLURM_RESTART_COUNT + 1)) -ge "${ATTEMPTS:-3}" ] || requeue_job
exit 1
