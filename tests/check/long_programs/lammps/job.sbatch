#!/bin/bash
#SBATCH --time=48:00:00
export OMP_NUM_THREADS=1
if ls melt.*.restart > /dev/null 2>&1; then start=continue; else start=new; fi
srun lmp -in melt.in -var start $start
