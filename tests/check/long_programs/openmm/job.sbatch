#!/bin/bash
#SBATCH --time=48:00:00
python simulate.py
