#!/bin/bash
# Habit: its program saves and requeues on a warning, as Lightning does, but nothing asks for one.
srun python3 requeues.py
