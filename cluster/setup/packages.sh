#!/bin/sh
# Install Debian's packages. Needs SUITE, SLURM and ACCEPT_EXPIRED_INDEX from the Dockerfile.
set -eu
export DEBIAN_FRONTEND=noninteractive

if [ "$ACCEPT_EXPIRED_INDEX" = 1 ]; then
    # Only the date is waived: apt still checks every signature.
    echo 'Acquire::Check-Valid-Until "false";' > /etc/apt/apt.conf.d/90accept-expired
fi
if [ "$SUITE" = bullseye ]; then
    # Its security suite lists packages that no mirror holds any more.
    sed -i '/security/d; /bullseye-updates/d' /etc/apt/sources.list
fi
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
cat > /etc/dpkg/dpkg.cfg.d/slurmfault <<CONF
force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/locale/*
path-exclude=/usr/share/man/*
CONF

apt-get update --error-on=any
offered=$(apt-cache policy slurmctld | sed -n 's/ *Candidate: //p')
case "$offered" in
    "$SLURM".*) ;;
    *) echo "Debian $SUITE offers Slurm $offered, not $SLURM." >&2; exit 1 ;;
esac
apt-get install -y --no-install-recommends \
    slurmctld slurmd slurmdbd slurm-client libslurm-dev munge mariadb-server \
    lmod python3 python3-psutil gcc libc6-dev make \
    tini nftables iproute2 procps util-linux mount login tzdata curl less nano

# The Python module's own library: a real one, kept off the loader's default path.
cd /tmp
apt-get download libgslcblas0
dpkg -x libgslcblas0_*.deb unpacked
mkdir -p /opt/apps/python/lib
cp -a unpacked/usr/lib/*/libgslcblas.so.* /opt/apps/python/lib/

apt-get clean
rm -rf /var/lib/apt/lists/* /var/lib/mysql/* /tmp/*
