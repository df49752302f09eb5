#!/bin/bash
#SBATCH --gres=gpu:1
#SBATCH --requeue
# Usage: sbatch train.sbatch WAY [COMMAND_AT_A_FAILURE]
. /opt/slurmfault/lib/slurmfault/mitigations/requeue.sh
python3 -u train.py "$1" || ${2:-false}
