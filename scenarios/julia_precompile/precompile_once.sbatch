#!/bin/bash
#SBATCH --array=0-1
#SBATCH --exclusive
#SBATCH --mem=900M
set -e
source setup.sh

python3 run_once.py precompile.once julia -e 'using Solver'
julia main.jl
