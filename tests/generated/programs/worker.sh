#!/bin/bash
#SBATCH --time=10
# It does its part if that is still to do, and then waits for more until it is cancelled.
[ -z "${MONITOR-}" ] || python3 -c "import time; time.sleep(1000)" &
[ -e "out-$1.txt" ] || bash work.sh "$1" || exit
sleep 1000
