#!/bin/bash
cp table.bin "table.$SLURM_JOB_ID.bin"
srun python3 lookup.py "table.$SLURM_JOB_ID.bin"
