#!/bin/bash
# Install Slurm, unless the base image has one, and all else that every host needs.
set -euo pipefail

refuse() {
    echo "E: The base image is unusable: $*"
    exit 1
}

has_package() { [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2> /dev/null)" = installed ]; }

# Prints a release such as 24.11, or nothing. Without a slurm.conf, some would ask DNS for one.
installed_slurm() {
    local program
    printf '%s\n' ClusterName=linux SlurmctldHost=localhost > "$scratch/slurm.conf"
    for program in slurmctld slurmd sinfo; do
        if command -v $program > /dev/null; then
            SLURM_CONF=$scratch/slurm.conf $program -V | sed -nE 's/^slurm\S* ([0-9]+\.[0-9]+).*/\1/p'
            return
        fi
    done
}

# shellcheck source=cluster/setup/apt.sh
. setup/apt.sh

wanted=(
    munge mariadb-server lmod python3 python3-psutil gcc libc6-dev make
    tini nftables iproute2 procps util-linux mount login tzdata
    # What job scripts take for granted.
    bc bsdextrautils bzip2 curl file gawk gettext-base git jq less lsof nano patch pigz psmisc
    rsync time unzip wget xz-utils zip zstd
)
present=$(installed_slurm)
if [ -z "$present" ] || has_package slurm-wlm-basic-plugins; then
    for package in slurmctld slurmd slurmdbd slurm-client libslurm-dev; do
        if ! has_package $package; then
            wanted+=("$package")
            SLURM=${present:-$SLURM}
        fi
    done
else
    for program in slurmctld slurmd slurmdbd sacct sacctmgr salloc sbatch scancel scontrol sinfo \
        squeue srun sstat; do
        command -v $program > /dev/null || refuse "it has Slurm $present, but no $program on its PATH."
    done
fi
missing=()
for package in "${wanted[@]}"; do
    has_package "$package" || missing+=("$package")
done

printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
cat > /etc/dpkg/dpkg.cfg.d/slurmfault <<CONF
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/locale/*
path-exclude=/usr/share/man/*
CONF
mkdir -p /usr/share/man/man{1..8} # for update-alternatives
install_packages "${missing[@]}"

/usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 9))' ||
    refuse "its $(/usr/bin/python3 -V) is older than 3.9."

# The Python module's own library: a real one, kept off the loader's default path.
(cd "$scratch" && apt-get -o APT::Sandbox::User=root download libgslcblas0)
dpkg -x "$scratch"/libgslcblas0_*.deb "$scratch/unpacked"
mkdir -p /opt/apps/python/lib
cp -a "$scratch"/unpacked/usr/lib/*/libgslcblas.so.* /opt/apps/python/lib/

release=$(installed_slurm)
[ -n "$release" ] || refuse "its Slurm does not say which release it is."
echo "slurmfault: this is Slurm $release"
remove_downloads
rm -rf /var/lib/mysql/*
