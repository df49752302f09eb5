#!/bin/bash
echo "sample ${1:-$SLURM_ARRAY_TASK_ID} done"
