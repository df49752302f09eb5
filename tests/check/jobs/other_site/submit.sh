#!/bin/bash
# Habit: leans on everything that its own site supplies, and pipes its script to sbatch.
export SBATCH_ACCOUNT=abc@h100 SBATCH_RESERVATION=course
{
    printf '%s\n' '#!/bin/bash -e' '#SBATCH --image=tools:1 -n 2' '#PBS -q long'
    cat <<'JOB'
virtualenv --no-download "$SLURM_TMPDIR/env"
pip install --no-index numpy
mpirun -np 2 --bind-to core apptainer exec --nv -B /data --env N=3 tools.sif printenv N > ranks
ibrun shifter --module=gpu model 4 >> ranks
.venv/bin/python -c "print(sum(map(int, open('ranks'))))" > answer.txt
report > report.log 2>&1 || true
JOB
} | sbatch -Qt5 /dev/stdin
