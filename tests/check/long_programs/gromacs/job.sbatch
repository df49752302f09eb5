#!/bin/bash
#SBATCH --time=48:00:00
set -e
STEPS=50000000 bash prepare.sh
gmx mdrun -deffnm md -nt 1 -reprod -cpi md.cpt
