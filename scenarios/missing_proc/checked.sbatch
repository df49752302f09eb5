#!/bin/bash
test -r /proc/stat || exit 1
echo "the check passed"
python3 -u cases.py
