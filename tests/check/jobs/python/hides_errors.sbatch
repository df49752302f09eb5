#!/bin/bash
# Habit: ends well, whatever became of its program.
python3 train.py
echo finished
