#!/bin/bash
set -e
source "$(dirname "$0")/settings.sh"
echo "$SAMPLES samples"
