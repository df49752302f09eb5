#!/bin/bash
# Habit: does everything right, on a site that has little in common with the default one.
#SBATCH --job-name=careful
#SBATCH -p gpu_long -A Proj123 --qos=high
#SBATCH --gres=gpu:a100:2,lscratch:10
#SBATCH --constraint=ib&nvme
#SBATCH --reservation=course
#SBATCH --mem=256G --cpus-per-task=64
#SBATCH --time=2-00:00:00 --signal=B:USR1@120 --requeue
#SBATCH --output=/gpfs/logs/%u/%x-%j.out
#SBATCH --mail-type=ALL --mail-user=me@example.org
set -euo pipefail
module purge
module load cuda/12.4 anaconda3
source ~/miniconda3/etc/profile.d/conda.sh
conda activate torch
cd /home/me/project

export OUT=$SCRATCH/run1
mkdir -p "$OUT"
exec python train.py
