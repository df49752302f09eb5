#!/bin/bash -l
#SBATCH --account=....
#SBATCH --dependency=afterok:8812345
#SBATCH --gres=gpu:2
set -euo pipefail
ulimit -l unlimited
module restore chemistry
module list 2>&1 | grep python/3
source "$(conda info --base)/bin/activate" lab
source /opt/conda/etc/profile.d/conda.sh
nvcc --version
wandb offline
cd "$(git rev-parse --show-toplevel)"
git pull
date > "$(ws_find run)/began"
date > "$LAB_SPACE/logs/began"
numactl --interleave all echo "$(nvidia-smi -L | wc -l) GPUs" > answer.txt
