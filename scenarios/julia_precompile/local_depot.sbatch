#!/bin/bash
#SBATCH --array=0-1
#SBATCH --exclusive
#SBATCH --mem=900M
set -e
source setup.sh

# Julia writes only to the first depot.
export JULIA_DEPOT_PATH="/tmp/depot:$JULIA_DEPOT_PATH"
julia main.jl
