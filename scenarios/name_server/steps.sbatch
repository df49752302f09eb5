#!/bin/bash
# steps.sbatch TRIES
set -e
step() {
    for _ in $(seq "$tries"); do
        srun true && break
        echo "Slurm is out of reach"
        sleep 1
    done
    srun "$@"
}
tries=$1
step echo first step
echo between the steps
step echo second step
