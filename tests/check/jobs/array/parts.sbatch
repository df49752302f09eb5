#!/bin/bash
# Habit: an array whose tasks skip the parts that are there already.
#SBATCH --array=1-2
set -e
mkdir -p parts
for part in 1 2 3 4 5 6; do
    file=parts/$SLURM_ARRAY_TASK_ID-$part.txt
    if [ -e "$file" ]; then
        echo "part $part is there already"
        continue
    fi
    sleep 0.2
    echo "$((SLURM_ARRAY_TASK_ID * part))" > ".draft-$SLURM_ARRAY_TASK_ID"
    mv ".draft-$SLURM_ARRAY_TASK_ID" "$file"
    echo "part $part"
done
