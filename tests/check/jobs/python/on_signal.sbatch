#!/bin/bash
# Habit: saves only on SIGTERM.
exec python3 silent.py
