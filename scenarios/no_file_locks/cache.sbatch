#!/bin/bash
python3 cache.py "$1"
