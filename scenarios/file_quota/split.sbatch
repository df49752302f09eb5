#!/bin/bash
python3 split.py "$@"
