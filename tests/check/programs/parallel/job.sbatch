#!/bin/bash
set -e
[ "$1" != resume ] || resume=--resume-failed
mkdir -p squares
seq 16 | parallel --will-cite -j 2 --joblog tasks.log $resume 'sleep 0.4; echo $(({} * {})) > squares/{}'
cat squares/* | sort -n > answer.txt
