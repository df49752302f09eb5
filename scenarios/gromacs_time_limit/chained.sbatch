#!/bin/bash
#SBATCH --time=1:00:00
set -e
bash prepare.sh
gmx -quiet mdrun -deffnm md -nt 1 -reprod -cpt 0.005 -cpi md.cpt -maxh 0.9
# mdrun writes the final structure only after the last step.
[ -e md.gro ] || sbatch chained.sbatch
