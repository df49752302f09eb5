#!/bin/bash
# Habit: waits for a lock that a killed attempt leaves behind.
until mkdir running 2> /dev/null; do sleep 0.2; done
source ./resumes.sh
rmdir running
