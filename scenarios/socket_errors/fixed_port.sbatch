#!/bin/bash
python3 serve.py 29500
