#!/bin/bash
# Count this task's part, then wait for the other task's count, as a collective operation would.
set -e
wc -l < "part$SLURM_PROCID.txt" > "count$SLURM_PROCID.txt"
until [ -s "count$((1 - SLURM_PROCID)).txt" ]; do sleep 0.05; done
