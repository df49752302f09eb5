#!/bin/bash
# Run a command in the root filesystem $ROOT, the way a rootless container runtime does.
set -e

if [ "$(id -u)" != 0 ]; then
    exec unshare --map-root-user --mount bash "$0" "$@"
fi
ls "$ROOT" > /dev/null  # forget any cached "no such file"
for directory in $MOUNT_POINTS; do
    mount --rbind "/$directory" "$ROOT/$directory"
done
mount --bind . "$ROOT/work"
exec /usr/sbin/chroot "$ROOT" env --chdir=/work "$@"
