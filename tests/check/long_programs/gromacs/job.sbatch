#!/bin/bash
#SBATCH --time=48:00:00
set -e
bash prepare.sh
gmx mdrun -deffnm md -nt 1 -reprod -cpi md.cpt
