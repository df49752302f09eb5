#!/bin/bash
#SBATCH --gres=gpu:1
python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL("libcuda.so.1").cuModuleLoad() != 0)'
