#!/bin/bash
python simulate.py "$1"
