#!/bin/bash
#SBATCH --gres=gpu:1
#SBATCH --requeue
. /opt/slurmfault/lib/slurmfault/mitigations/requeue.sh
bash steps.sh || requeue_elsewhere
