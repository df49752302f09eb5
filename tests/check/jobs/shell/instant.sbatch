#!/bin/bash
# Habit: does nothing that a fault could strike.
echo hello
