#!/bin/sh
# Usage, as root: private-engine.sh DIRECTORY COMMAND...
# Run a command against a Docker engine of its own, which keeps all its state in DIRECTORY.
# It changes no firewall rule, so image builds rely on those of the machine's usual engine.
# DOCKERD_OPTIONS adds options, such as a TLS port. Never add --bridge=none: it deletes docker0.
set -eu
PATH=$PATH:/usr/sbin:/sbin
mkdir -p "$1"
state=$(realpath "$1")
shift

# The paths of sockets must be short.
run=$(mktemp -d /run/slurmfault-XXXXXX)
[ -e "$state/daemon.json" ] || echo '{"mtu": 1400}' > "$state/daemon.json"
export DOCKER_HOST="unix://$run/docker.sock"
: > "$state/log"
# shellcheck disable=SC2086
dockerd --config-file "$state/daemon.json" --host "$DOCKER_HOST" --data-root "$state/data" \
    --exec-root "$run" --pidfile "$run/pid" --containerd-namespace "$(basename "$run")" \
    --iptables=false --ip6tables=false --ip-forward=false --ip-masq=false ${DOCKERD_OPTIONS:-} \
    > "$state/log" 2>&1 < /dev/null &
engine=$!
trap 'kill $engine; wait $engine; rm -rf "$run" 2> /dev/null || true' EXIT
trap 'exit 130' INT TERM

until grep -q 'API listen on' "$state/log"; do
    kill -0 $engine 2> /dev/null || { tail -n 8 "$state/log" >&2; exit 3; }
    sleep 0.1
done
"$@"
