#!/bin/bash
#SBATCH --mem=100M
python3 checksum.py "$@"
