#!/bin/bash
#SBATCH --time=10
# It does its part if that is still to do, and then waits for more until it is cancelled.
[ -e "out-$1.txt" ] || bash work.sh "$1" || exit
sleep 1000
