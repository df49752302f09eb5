#!/bin/sh
# Run a command once an engine answers. Install and start Docker where there is no Podman either.
set -eu
# shellcheck source=scripts/system.sh
. "$(dirname "$0")/system.sh"
PATH=$PATH:/usr/sbin:/sbin
socket=/var/run/docker.sock

answers() { .venv/bin/python -c 'from slurmfault._hosts import engine; engine.connect()' 2> /dev/null; }

start_engine() {
    if [ -d /run/systemd/system ]; then
        as_root "Docker is not running" "systemctl start docker"
    else
        as_root "Docker is not running" "setsid -f dockerd > /var/log/docker.log 2>&1 < /dev/null"
    fi
    tries=0
    # A socket that we may not use cannot be asked; its group is dealt with below.
    until answers || { [ -S $socket ] && [ ! -w $socket ]; }; do
        tries=$((tries + 1))
        if [ $tries -gt 60 ]; then
            tail -n 8 /var/log/docker.log >&2 || true
            say "Docker did not start. \`journalctl -u docker\` or /var/log/docker.log says why."
            exit 3
        fi
        sleep 0.5
    done
}

# An engine that the user has chosen is theirs to mend, and the command will say what is wrong.
chosen=${DOCKER_HOST:-}${DOCKER_CONTEXT:-}${SLURMFAULT_ENGINE:-}$(command -v podman || :)
command -v dockerd > /dev/null || chosen=$chosen$(command -v docker || :)  # as with Docker Desktop
if [ -z "$chosen" ] && ! answers; then
    instead=$(.venv/bin/python -c 'from slurmfault._hosts import engine; print(engine.WITHOUT_ROOT)')
    if ! command -v dockerd > /dev/null; then
        # Debian 13 keeps the client apart, and mmdebstrap stands in where no registry answers.
        install_packages "Docker is not installed" docker.io "'?exact-name(docker-cli)'" \
            iptables ca-certificates mmdebstrap debian-archive-keyring
    fi
    if [ ! -S $socket ] || [ -w $socket ]; then
        answers || start_engine
    fi
    if [ ! -w $socket ]; then
        if ! id -nG "$(id -un)" | grep -qw docker; then
            as_root "Using Docker takes the docker group, which is as powerful as root" \
                "usermod -aG docker $(id -un)"
        fi
        # The group reaches a shell only at its next login.
        command -v sg > /dev/null || install_packages "Joining it now takes sg" util-linux-extra
        exec sg docker -c "$(.venv/bin/python -c 'import shlex, sys; print(shlex.join(sys.argv[1:]))' "$@")"
    fi
fi
exec "$@"
