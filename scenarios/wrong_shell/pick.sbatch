#!/bin/bash
set -eu
samples=(liver kidney)
echo "sample: ${samples[$SLURM_ARRAY_TASK_ID]}"
