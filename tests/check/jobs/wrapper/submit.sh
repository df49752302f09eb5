#!/bin/bash
# Habit: hands its setting to the job through the environment.
export SCALE=$2
sbatch --partition="$1" --nodes=2 --exclude=gpu17 <<'JOB'
#!/bin/bash
srun hostname > /dev/null
echo "$((${SCALE:-1} * 7))" > answer.txt
JOB
