#!/bin/bash
#SBATCH --requeue
echo "ran on $SLURMD_NODENAME"
