#!/bin/bash
# Habit: appends a result at each step, but saves its place only at every fourth.
done=$(cat place.txt 2> /dev/null || echo 0)
for ((step = done + 1; step <= 12; step++)); do
    sleep 0.1
    echo "$((step * step))" >> answer.txt
    echo "step $step"
    if ((step % 4 == 0)); then echo "$step" > place.new && mv place.new place.txt; fi
done
