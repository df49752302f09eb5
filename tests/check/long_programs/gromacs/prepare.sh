#!/bin/bash
# Make md.tpr, a small box of water, unless an earlier job has.
set -e
[ ! -e md.tpr ] || exit 0
cat > water.top <<'END'
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
Water
[ molecules ]
END
cat > md.mdp <<END
nsteps = 50000000
dt = 0.002
coulombtype = reaction-field
rcoulomb = 0.7
rvdw = 0.7
nstlog = 1000
nstenergy = 1000
nstxout-compressed = 1000
gen-vel = yes
gen-seed = 1
ld-seed = 1
tcoupl = v-rescale
tc-grps = System
tau-t = 0.5
ref-t = 300
END
gmx -quiet solvate -cs spc216.gro -box 1.86206 -p water.top -o water.gro
gmx -quiet grompp -f md.mdp -c water.gro -p water.top -o md.tpr
