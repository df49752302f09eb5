# shellcheck shell=bash
# Sourced by the layers that install packages. It leaves the image's own apt sources as they are.
#
#   SLURM                 the release that the sources must offer, or empty for any
#   FALLBACKS             mirrors to try in turn if the image's own have lost the suite or that release
#   ACCEPT_EXPIRED_INDEX  1 waives the date of an index; apt still checks every signature
export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8
scratch=$(mktemp -d)
chmod 755 "$scratch"
export APT_CONFIG=$scratch/apt.conf
# shellcheck source=/dev/null
suite=$(. /etc/os-release && echo "${VERSION_CODENAME:-}")

# install_packages [OPTION...] PACKAGE...
install_packages() {
    local mirror
    for mirror in "" $FALLBACKS; do
        if [ -n "$mirror" ]; then
            # No other mirror helps if the network is down, or if a package's name is wrong.
            grep -qE '404 +Not Found|File not found|offers Slurm' "$scratch/log" || return
            ! grep -q 'Unable to locate package' "$scratch/log" || return
            echo "slurmfault: trying $mirror"
        fi
        use_mirror "$mirror"
        if download_packages "$@" 2>&1 | tee "$scratch/log"; then
            apt-get install -o APT::Status-Fd=3 "$@" 3>&1
            return
        fi
    done
    return 1
}

download_packages() {
    # A source that is gone matters only if a package is then missing.
    apt-get update
    local offered
    offered=$(apt-cache policy slurmctld | sed -n 's/ *Candidate: //p')
    if [ -n "$SLURM" ] && [[ $offered != "$SLURM".* ]]; then
        if [[ $offered == [0-9]* ]]; then
            echo "E: The mirror's $suite offers Slurm $offered, not $SLURM."
        else
            echo "E: No source of packages for $suite has Slurm."
        fi
        return 1
    fi
    apt-get install -o APT::Status-Fd=3 --download-only "$@" 3>&1
}

# use_mirror URL: an empty one stands for the image's own sources.
use_mirror() {
    cat > "$APT_CONFIG" <<CONF
APT::Get::Assume-Yes "true";
APT::Get::allow-downgrades "true";
APT::Install-Recommends "false";
APT::Cmd::Pattern-Only "true";
Acquire::Retries "2";
Dpkg::Use-Pty "false";
Dpkg::Options { "--force-confold"; "--force-unsafe-io"; };
Dir::Etc::Preferences "$scratch/preferences";
CONF
    { cat /etc/apt/preferences 2> /dev/null || true; echo; } > "$scratch/preferences"
    if [ "$ACCEPT_EXPIRED_INDEX" = 1 ]; then
        echo 'Acquire::Check-Valid-Until "false";' >> "$APT_CONFIG"
    fi
    if [ -n "$1" ]; then
        # The index of a snapshot has always expired.
        echo "deb [check-valid-until=no] $1 $suite main" > "$scratch/sources.list"
        echo "Dir::Etc { SourceList \"$scratch/sources.list\"; SourceParts \"-\"; };" >> "$APT_CONFIG"
    fi
    # bullseye's security suite lists packages that no mirror holds, and a fallback has no such
    # suite. An image may have libc6 or perl-base from it, and their -dev packages need the very
    # same version. A priority over 1000 lets apt go back to the one that it can get.
    if [ -n "$1" ] || [ "$suite" = bullseye ]; then
        printf 'Package: *\nPin: release n=%s\nPin-Priority: %s\n\n' \
            "$suite-security" -1 "$suite" 1001 >> "$scratch/preferences"
    fi
}

remove_downloads() {
    apt-get clean
    rm -rf /var/lib/apt/lists/* "$scratch"
}
