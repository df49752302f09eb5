#!/bin/bash
set -e
module load "$1"
python -c 'print("started")'
