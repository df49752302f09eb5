#!/bin/bash
python3 launcher.py "$1"
