#!/bin/sh
# The part of test-podman.sh that runs as the ordinary user, whose Podman has a store of its own.
set -eu

# Its files belong to subordinate ids, and Podman keeps a process that holds their namespace.
remove_store() {
    podman rm --all --force > /dev/null
    podman unshare sh -c 'umount --lazy "$0/overlay" 2> /dev/null; rm -rf "$0"' "$HOME/store"
    kill "$(cat "$XDG_RUNTIME_DIR/libpod/tmp/pause.pid")"
}
trap remove_store EXIT
trap 'exit 130' INT TERM

slurmfault build
slurmfault doctor
pytest "$@"
