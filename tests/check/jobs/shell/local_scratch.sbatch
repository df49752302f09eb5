#!/bin/bash
# Habit: keeps its checkpoint on the node.
set -e
sbcast resumes.sh "${SLURM_TMPDIR:-.}/loop.sh"
cd /lscratch/$SLURM_JOB_ID
source "$TMPDIR/loop.sh"
cp answer.txt "$SLURM_SUBMIT_DIR"
