#!/bin/bash
[ -z "$CHOSEN_GPU" ] || export CUDA_VISIBLE_DEVICES=$CHOSEN_GPU
exec python3 model.py "$@"
