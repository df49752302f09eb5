#!/bin/bash
python3 serve.py $((20000 + SLURM_JOB_ID % 10000))
