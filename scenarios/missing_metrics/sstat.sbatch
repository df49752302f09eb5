#!/bin/bash
srun python3 work.py "$@"
sstat --noheader --parsable2 --format=MaxRSS --jobs="$SLURM_JOB_ID.0" > sstat.txt
