#!/bin/bash
python search.py "$1"
