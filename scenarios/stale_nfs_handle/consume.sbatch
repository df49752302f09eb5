#!/bin/bash
#SBATCH --nodelist=c1
python3 -u consume.py "$1"
