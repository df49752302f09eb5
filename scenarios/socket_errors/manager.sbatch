#!/bin/bash
export TMPDIR=$1
mkdir -p "$TMPDIR"
python3 manager.py
