#!/bin/bash
# Usage: count.sbatch IMAGE APPTAINER_OPTIONS...
export APPTAINER_BIND=/usr,/bin,/lib,/lib64
apptainer --silent exec "${@:2}" "$1" wc -l /shared/work/data/reads.txt
