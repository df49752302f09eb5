#!/bin/sh
# Create .venv, with slurmfault and its development tools.
set -eu
# shellcheck source=scripts/system.sh
. "$(dirname "$0")/system.sh"
python=${PYTHON:-python3}

if ! "$python" -c 'import ensurepip' 2> /dev/null; then
    install_packages "Python cannot make a virtual environment" python3 python3-venv ca-certificates
fi
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    say "$python is older than 3.10. Name another one: make PYTHON=python3.12"
    exit 3
fi
say "installing into .venv"
"$python" -m venv .venv
.venv/bin/pip install --quiet --no-compile --editable '.[dev]'
