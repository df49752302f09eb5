#!/bin/bash
# Habit: saves nothing until the end.
total=0
for step in 1 2 3 4 5 6; do
    sleep 0.1
    total=$((total + step))
    echo "step $step"
done
echo "$total" > answer.txt
