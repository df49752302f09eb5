#!/bin/bash
set -e
conda activate ./analysis
echo "active: ${CONDA_PREFIX##*/}"
