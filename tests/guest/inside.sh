#!/bin/sh
# Run by the guest's systemd, as root, once Docker is up. /share is the host's folder for this run.
set -eu

fail() { echo "slurmfault: the guest $1" && exit 1; }
[ "$(stat -fc %T /sys/fs/cgroup)" = cgroup2fs ] || fail "has no cgroup v2"
grep -q 'docker-default (enforce)' /sys/kernel/security/apparmor/profiles || fail "has no AppArmor"
echo "slurmfault: booted Linux $(uname -r) with cgroup v2, AppArmor and $(dockerd --version)"

# Unpacking an image takes minutes under emulation. So Docker loads one with the real image's name
# and settings and an empty layer, and the disk with the real files is mounted over that layer.
image=$(docker load --quiet --input /share/image.tar | sed 's/^Loaded image: //')
mount -o ro /dev/vdb "$(docker inspect --format '{{.GraphDriver.Data.UpperDir}}' "$image")"

install -d -o tester /var/tester /var/tester/checkout /var/tester/evidence
cd /var/tester/checkout
runuser -u tester -- tar -x < /share/checkout.tar

status=0
PYTHONPATH=$PWD/harness runuser -u tester -- sh /share/command.sh || status=$?
cp -r /var/tester/evidence /share/
echo $status > /share/status
