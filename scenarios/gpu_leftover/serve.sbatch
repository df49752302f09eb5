#!/bin/bash
#SBATCH --gres=gpu:1
(setsid python3 model.py serve &) | head -n 1
