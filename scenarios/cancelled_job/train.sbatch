#!/bin/bash
#SBATCH --job-name=train
echo "training"
until ls | grep -qx finished; do sleep 0.05; done
echo "trained"
