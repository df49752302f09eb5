#!/bin/bash
#SBATCH --nodes=2 --ntasks=2
"$@" python total.py
