#!/bin/bash
# Run a monitor beside the work. Arguments go to both of the srun commands.
srun "$@" sh -c 'touch watching; until [ -e finished ]; do sleep 0.05; done' &
until [ -e watching ]; do sleep 0.05; done

# Without --immediate, srun would retry until the job's time limit.
srun --immediate=2 "$@" echo "work done"
status=$?
touch finished
wait
exit $status
