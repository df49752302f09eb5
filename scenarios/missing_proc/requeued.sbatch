#!/bin/bash
#SBATCH --requeue
python3 -u cases.py --resume && exit
if [ "${SLURM_RESTART_COUNT:-0}" -lt 3 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit 1
