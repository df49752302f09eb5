#!/bin/bash
#SBATCH --gres=gpu:1
#SBATCH --requeue
bash steps.sh
