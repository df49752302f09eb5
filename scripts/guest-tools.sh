#!/bin/sh
# Install the programs that `make test-cgroup-v2` uses.
set -eu
# shellcheck source=scripts/system.sh
. "$(dirname "$0")/system.sh"

if ! command -v qemu-system-x86_64 > /dev/null || ! command -v sqfstar > /dev/null; then
    install_packages "The guest runs in QEMU, from SquashFS disks" qemu-system-x86 squashfs-tools
fi
