#!/bin/bash
#SBATCH --time=10
# work.sh PART [INPUT]. RESULT says how it names or writes its result.
set -e
part=${SLURM_ARRAY_TASK_ID:-${1:-0}}
sleep 2
[ -z "${2-}" ] || { ls > /dev/null; cat "$2"; }
if [ "${RESULT-}" = appended ]; then
    echo "part $part" >> out-all.txt
    exit
fi
echo "part $part" > "draft-$SLURM_JOB_ID"
[ "${RESULT-}" != numbered ] || part=$part.$SLURM_JOB_ID
mv "draft-$SLURM_JOB_ID" "out-$part.txt"
