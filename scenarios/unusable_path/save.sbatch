#!/bin/bash
set -e
mkdir -p "$SCRATCH/results"
bash count.sh | tee "$SCRATCH/results/count.txt"
