#!/bin/bash
# Install the packages of Site.apt, which are the arguments.
set -euo pipefail
# shellcheck source=cluster/setup/apt.sh
. setup/apt.sh

# A Slurm that did not come from the mirror need not match the one that is there.
dpkg-query -W slurm-wlm-basic-plugins > /dev/null 2>&1 || SLURM=
# A package that conflicts with Slurm or its database must not take their place.
install_packages --no-remove "$@"
remove_downloads
