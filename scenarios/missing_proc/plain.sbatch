#!/bin/bash
python3 -u cases.py
