#!/bin/bash
#SBATCH --cpus-per-task=40
python3 pool.py
