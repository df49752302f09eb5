#!/bin/bash
module purge
module load python

srun "$(which python)" train.py "$CONFIG"
