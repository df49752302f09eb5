#!/bin/sh
# Run by the guest's systemd, as root, once Docker is up. /share is the host's folder for this run.
set -eu

fail() { echo "slurmfault: the guest $1" && exit 1; }
[ "$(stat -fc %T /sys/fs/cgroup)" = cgroup2fs ] || fail "has no cgroup v2"
grep -q 'docker-default (enforce)' /sys/kernel/security/apparmor/profiles || fail "has no AppArmor"
echo "slurmfault: booted Linux $(uname -r) with cgroup v2 and AppArmor"

# As strict as any that a mariadb-server of the machine's own could bring.
echo 'profile mariadbd /usr/sbin/mariadbd {}' | apparmor_parser --replace --skip-cache
# As on Ubuntu, whose own setting Debian's kernel lacks. Rootless Podman cannot do without them.
[ "$(cat /share/engine)" = podman ] || sysctl --quiet kernel.unprivileged_userns_clone=0

install -d -o tester /var/tester /var/tester/checkout /var/tester/evidence
cd /var/tester/checkout
SLURMFAULT_ENGINE=$(cat /share/engine)
export SLURMFAULT_ENGINE
as_tester() {
    setpriv --reuid tester --regid tester --init-groups env HOME=/var/tester USER=tester "$@"
}
as_tester tar -x < /share/checkout.tar

# Unpacking an image takes minutes under emulation. So the engine loads one with the real image's
# name and settings and an empty layer, and the disk with the real files is mounted over that layer.
layer() { "$@" inspect --format '{{.GraphDriver.Data.UpperDir}}' "$image"; }
if [ "$SLURMFAULT_ENGINE" = docker ]; then
    image=$(docker load --quiet --input /share/image.tar | sed 's/^Loaded image: //')
    mount -o ro /dev/vdb "$(layer docker)"
else
    systemctl start "user@$(id -u tester)" # as a login does
    XDG_RUNTIME_DIR=/run/user/$(id -u tester)
    export XDG_RUNTIME_DIR
    # In its user namespace, Podman could not bind a store with that mount in it.
    as_tester mkdir -p /var/tester/.config/containers
    printf '%s\n' '[storage]' 'driver = "overlay"' '[storage.options.overlay]' \
        'skip_mount_home = "true"' > /var/tester/.config/containers/storage.conf
    image=$(as_tester podman load --quiet < /share/image.tar | sed 's/^Loaded image: //')
    ids=/proc/$(cat "$XDG_RUNTIME_DIR/libpod/tmp/pause.pid")/ns/user
    mount -o "ro,X-mount.idmap=$ids" /dev/vdb "$(layer as_tester podman)"
    as_tester podman system migrate # its next namespace sees that mount
fi

status=0
as_tester PYTHONPATH="$PWD/harness" sh /share/command.sh || status=$?
cp -r /var/tester/evidence /share/
echo $status > /share/status
