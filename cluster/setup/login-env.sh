#!/bin/sh
# A login shell takes a tenth of a second, so commands start from a copy of its environment.
set -eu
env -i HOME=/shared/home USER=user LOGNAME=user SHELL=/bin/bash \
    setpriv --reuid 65534 --regid 65534 --clear-groups \
    bash -lc 'env -0 >&3' 3> /etc/slurmfault/login.env > /dev/null
