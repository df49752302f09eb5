#!/bin/bash
# Both forms skip a finished warm-up. Only "resume" reads the restart files of the main stage.
set -e
export OMP_NUM_THREADS=1
[ -f warm.data ] || lmp -in warm.in -log warm.log
from=warm.data
if [ "$1" = resume ] && ls md.*.restart > /dev/null 2>&1; then from='md.*.restart'; fi
lmp -in main.in -var from "$from"
