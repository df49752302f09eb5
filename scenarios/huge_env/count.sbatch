#!/bin/bash
python3 count.py
