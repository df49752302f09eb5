#!/bin/bash
python3 save.py "$@"
