#!/bin/bash
#SBATCH --nodes=1
#SBATCH --ntasks=2
#SBATCH --gres=gpu:2
srun --kill-on-bad-exit=1 ${BINDING:+"--gpu-bind=$BINDING"} python3 -u train.py "$@"
