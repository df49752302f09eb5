#!/bin/bash
#SBATCH --requeue
#SBATCH --output=/tmp/slurm-%j.out
. /opt/slurmfault/lib/slurmfault/mitigations/requeue.sh
ls "$SLURM_SUBMIT_DIR" > /dev/null || requeue_elsewhere
hostname > "$SLURM_SUBMIT_DIR/result.txt"
