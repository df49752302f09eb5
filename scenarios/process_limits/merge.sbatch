#!/bin/bash
python3 merge.py "$1"
