#!/bin/bash
#SBATCH --requeue
cp input.txt prepared.txt || scontrol requeuehold "$SLURM_JOB_ID"
