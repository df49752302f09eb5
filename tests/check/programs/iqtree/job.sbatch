#!/bin/bash
# IQ-TREE goes on from its checkpoint, which it saves by the clock, unless it is given -redo.
set -e
[ -f genes.phy ] || python3 alignment.py > genes.phy
[ "$1" = resume ] || redo=-redo
iqtree2 -s genes.phy -m JC -seed 1 -nt 1 -n 150 -cptime 1 $redo
grep -o 'Log-likelihood of the tree: -[0-9]*' genes.phy.iqtree > answer.txt
