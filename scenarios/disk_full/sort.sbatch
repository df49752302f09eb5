#!/bin/bash
# With a small buffer, sort keeps its pieces in $TMPDIR.
set -eo pipefail
export TMPDIR=${1:-/tmp}
seq 300000 | sort --reverse --numeric-sort --buffer-size=200K | sed -n 1p
