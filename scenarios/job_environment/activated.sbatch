#!/bin/bash
source venv/bin/activate
python3 analyse.py
