#!/bin/bash
#SBATCH --nodes=2 --ntasks=2 --time=8:00:00
# Usage: solve.sbatch SECONDS LAUNCHER...
"${@:2}" python solve.py "$1"
