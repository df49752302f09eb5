#!/bin/bash
srun python3 lookup.py table.bin
