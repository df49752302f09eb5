#!/bin/bash
srun python3 measure.py metrics.json python3 work.py "$@"
