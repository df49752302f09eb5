#!/bin/bash
srun python3 work.py "$@"
