#!/bin/bash
#SBATCH --array=0-1
#SBATCH --exclusive
#SBATCH --mem=900M
set -eo pipefail
source setup.sh

# Julia buffers its errors when they go straight to a file, and the tests wait for one.
julia main.jl --heap-size-hint=700M 2>&1 | cat
