#!/bin/bash
set -eu
source ./samples.sh
echo "samples: $SAMPLES"
