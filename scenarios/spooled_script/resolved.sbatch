#!/bin/bash
set -e
source "$(dirname "$(readlink -f "$0")")/settings.sh"
echo "$SAMPLES samples"
