#!/bin/bash
exec python3 -u train.py never
