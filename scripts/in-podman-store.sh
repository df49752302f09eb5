#!/bin/sh
# The part of test-podman.sh that runs as the ordinary user, whose Podman has a store of its own.
set -eu

# Layers and volumes belong to subordinate ids, and Podman keeps a process that holds their
# namespace. The rest of the store is the user's own, and the service may still be writing to it.
remove_store() {
    podman rm --all --force > /dev/null
    # shellcheck disable=SC2016
    podman unshare sh -c 'umount --lazy "$0/overlay" 2> /dev/null; rm -rf "$0/overlay" "$0/volumes"' \
        "$HOME/store"
    kill "$(cat "$XDG_RUNTIME_DIR/libpod/tmp/pause.pid")"
}
trap remove_store EXIT
trap 'exit 130' INT TERM

slurmfault build
slurmfault doctor
pytest "$@"
