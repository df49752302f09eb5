#!/bin/bash
#SBATCH --nodelist=c2
# Put a new version of the data set in place, atomically. Every byte is the version's number.
set -e
head -c 16M /dev/zero | tr '\0' "$1" > data.new
mv data.new data.bin
