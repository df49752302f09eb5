#!/bin/bash
# Habit: counts on srun to hand on its variables, and carries on after a failed command.
export FACTOR=6
srun sh -c 'echo $((7 * ${FACTOR:?})) > part.txt'
cp part.txt answer.txt
echo done
