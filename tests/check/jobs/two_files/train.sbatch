#!/bin/bash
# Habit: spreads one checkpoint over two files, each of which is replaced atomically.
python3 -u train.py
