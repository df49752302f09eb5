#!/bin/bash
python sample.py "$1"
