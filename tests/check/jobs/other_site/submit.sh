#!/bin/bash
# Habit: leans on everything that its own site supplies, and pipes its script to sbatch.
export SBATCH_ACCOUNT=abc@h100 SBATCH_RESERVATION=course
{
    cat <<'JOB'
#!/bin/sh -e
#SBATCH --image=tools:1 -n 2 --qos=<yours>
#PBS -q long
module load tools/1
virtualenv --no-download "$SLURM_TMPDIR/env"
pip install --no-index numpy
python3.9 -m venv --prompt mine "env$SLURM_JOB_ID"
source "env$SLURM_JOB_ID/bin/activate"
python -m pip install torch
mpirun -np 2 --bind-to core apptainer exec --nv -B /data --env N=3 tools.sif printenv N > ranks
ibrun shifter --module=gpu model 4 >> ranks
srun -n 1 --mpi=cray_shasta --container-image tools --label uv run model.py 5 | cut -c 4- >> ranks
/opt/openmpi/bin/mpirun -n 1 python model.py 7 >> ranks
head -n 1 /datasets/set/large >> ranks
if touch /datasets/set/large 2> /dev/null; then exit 1; fi
.venv/bin/python -c "print(sum(map(int, open('ranks'))))" > answer.txt
report > report.log 2>&1 || true
JOB
} | sbatch -Qt5 /dev/stdin
