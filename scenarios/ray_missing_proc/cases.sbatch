#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --mem=1500M
#SBATCH --requeue
#SBATCH --open-mode=append
set -e

export ROOT="$PWD/root${ROOT_PER_JOB:+-$SLURM_JOB_ID}"
export MOUNT_POINTS="$(cd / && echo bin dev etc lib* opt proc sys tmp usr)"
mkdir -p "$ROOT/work" results
for directory in $MOUNT_POINTS; do
    mkdir -p "$ROOT/$directory"
done

# Ray reports usage unless told not to. Later versions also ask cloud metadata services where
# they run, unless this file tells them.
export RAY_USAGE_STATS_ENABLED=0
export HOME=/work
echo 'provider: {type: local}' > ray_bootstrap_config.yaml

# Without /proc, Ray's agent soon takes its parent for dead and ends the node, which races with
# the next worker's start. A long interval fixes the order.
export RAY_DASHBOARD_AGENT_CHECK_PARENT_INTERVAL_S=3600
export OMP_NUM_THREADS=1

address_of() { getent hosts "$1" | awk '{print $1; exit}'; }
head_ip=$(address_of "$SLURMD_NODENAME")
export RAY_ADDRESS="$head_ip:6379"

for node in $(scontrol show hostnames); do
    role=(--address="$RAY_ADDRESS")
    if [ "$node" = "$SLURMD_NODENAME" ]; then
        role=(--head --port=6379 --include-dashboard=false)
    fi
    srun --nodes=1 --ntasks=1 --nodelist="$node" --output="ray-$node.log" \
        bash in_root.sh ray start --block "${role[@]}" --node-ip-address="$(address_of "$node")" \
        --num-cpus=1 --object-store-memory=80000000 &
    until grep -qs 'Ray runtime started' "ray-$node.log"; do
        kill -0 $!
        sleep 0.2
    done
done

if ! bash in_root.sh python3 -u driver.py "$head_ip"; then
    rm ray-*.log
    if [ -n "$REQUEUE_ON_FAILURE" ] && [ "${SLURM_RESTART_COUNT:-0}" -lt 3 ]; then
        python3 -c 'from slurmfault.mitigations import requeue; requeue.requeue()'
    fi
    exit 1
fi
