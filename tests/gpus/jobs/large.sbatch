#!/bin/bash
#SBATCH --gres=gpu:1
#SBATCH --mem=50M
python3 -c 'b"x" * (200 << 20)'
