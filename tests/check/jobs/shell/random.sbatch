#!/bin/bash
# Habit: puts the time in its result.
source ./resumes.sh
date +%s%N >> answer.txt
