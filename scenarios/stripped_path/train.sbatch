#!/bin/bash
module purge
module load python

if [ "$NGPUs" -le 4 ]; then
    python train.py "$CONFIG"
else
    srun python train.py "$CONFIG"
fi
