#!/bin/bash
set -e
if [ "${1-}" = archive ]; then
    cp packages.zip /tmp/
    PYTHONPATH=/tmp/packages.zip /usr/bin/python3 worker.py
else
    python worker.py
fi
