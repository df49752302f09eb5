# shellcheck shell=sh
# Sourced by the other scripts: the only ways in which they change the machine.

say() { printf 'slurmfault: %s\n' "$*" >&2; }

# Where root is not to be had, they say what else would do, if the caller has set `instead`.
stop() {
    say "$*"
    [ -z "${instead:-}" ] || say "$instead"
    exit 3
}

# as_root WHY COMMAND: announce a shell command, and run it as root. Failing that, stop with it.
as_root() {
    say "$1. Running as root: $2"
    if [ "$(id -u)" = 0 ]; then
        sh -c "$2" >&2
    elif command -v sudo > /dev/null && { sudo -n true 2> /dev/null || { [ -t 0 ] && sudo -v; }; }; then
        sudo sh -c "$2" >&2
    else
        stop "that needs root, and sudo is not available. Run it as root, then try again."
    fi
}

# install_packages WHY PACKAGE...
install_packages() {
    why=$1
    shift
    if ! command -v apt-get > /dev/null; then
        stop "$why, and this is not Debian or Ubuntu. Install the equivalent of: $*"
    fi
    as_root "$why" "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $* > /dev/null"
}
