#!/bin/bash
set -e
source "$(conda info --base)/etc/profile.d/conda.sh"
conda activate ./analysis
echo "active: ${CONDA_PREFIX##*/}"
