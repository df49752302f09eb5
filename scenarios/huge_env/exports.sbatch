#!/bin/bash
# Usage: exports.sbatch VARIABLES BYTES_EACH
value=$(printf "%$2s" '')
for ((index = 0; index < $1; index++)); do
    export "SETTINGS_$index=$value"
done
python3 count.py
