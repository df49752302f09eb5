#!/bin/bash
set -e
source "${SLURM_SUBMIT_DIR:-$(dirname "$0")}/settings.sh"
echo "$SAMPLES samples"
