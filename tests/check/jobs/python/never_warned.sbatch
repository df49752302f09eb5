#!/bin/bash
# Habit: its program could save on a warning, but nothing asks for one or passes it on.
python3 warned.py
rm -f saved.txt
mv total.txt answer.txt
