#!/bin/bash
#SBATCH --exclusive
python3 record.py results.db
