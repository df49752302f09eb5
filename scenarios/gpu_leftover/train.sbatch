#!/bin/bash
#SBATCH --gres=gpu:1
exec python3 model.py
