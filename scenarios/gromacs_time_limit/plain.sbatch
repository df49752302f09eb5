#!/bin/bash
#SBATCH --time=1:00:00
set -e
bash prepare.sh
# -cpt is in minutes. A real run keeps the default, 15.
gmx -quiet mdrun -deffnm md -nt 1 -reprod -cpt 0.005 "$@"
