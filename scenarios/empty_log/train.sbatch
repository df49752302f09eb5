#!/bin/bash
# The arguments are the command, such as: python3 -u train.py
exec "$@"
