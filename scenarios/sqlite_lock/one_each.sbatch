#!/bin/bash
#SBATCH --exclusive
set -e
database=$(mktemp)
python3 record.py "$database"
mv "$database" "results.$SLURM_ARRAY_TASK_ID.db"
