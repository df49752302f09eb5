#!/bin/bash
# Make a virtual environment that has the package `stats`.
set -e
python3 -m venv --without-pip venv
mv stats.py venv/lib/python3*/site-packages/
