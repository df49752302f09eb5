#!/bin/bash
python3 analyse.py
