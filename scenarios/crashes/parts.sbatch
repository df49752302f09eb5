#!/bin/bash
#SBATCH --ntasks=2
srun --kill-on-bad-exit --label bash part.sh
