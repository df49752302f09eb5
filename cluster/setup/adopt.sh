#!/bin/bash
# Lay a user's base image out as Debian's packages would, wherever its Slurm was installed.
set -euo pipefail

refuse() {
    echo "E: The base image is unusable: $*"
    exit 1
}

# Each cluster makes that account anew, with an id of its own.
if getent passwd user > /dev/null; then userdel user; fi
if getent group user > /dev/null; then groupdel --force user; fi
getent passwd slurm > /dev/null || useradd --system --user-group --no-create-home slurm
mkdir -p /etc/slurm /etc/slurmfault
[ -s /etc/munge/munge.key ] || setpriv --reuid munge --regid munge --clear-groups mungekey --force
cp /etc/lmod/modulespath /etc/slurmfault/modulespath

# Only the copy that the image's own PATH finds is the site's.
located() { realpath "$(PATH=$BASE_PATH:$PATH command -v "$1")"; }
prefix=$(dirname "$(dirname "$(located slurmctld)")")
for daemon in slurmctld slurmd slurmdbd; do
    program=$(located $daemon)
    [ "$program" -ef /usr/sbin/$daemon ] || ln -sf "$program" /usr/sbin/
done
# A test watches a command by its link in /usr/bin, so every way to it must lead through there.
for command in sacct sacctmgr salloc sattach sbatch sbcast scancel scontrol scrontab sdiag sinfo \
    sprio squeue sreport srun sshare sstat strigger; do
    program=$(located $command 2> /dev/null) || continue
    if [ "$program" != /usr/bin/$command ]; then
        rm -f /usr/bin/$command
        mv "$program" /usr/bin/$command
        ln -s /usr/bin/$command "$program"
    fi
done

for plugin in auth_munge accounting_storage_mysql; do
    [ -n "$(find "$prefix"/lib* -name $plugin.so)" ] || refuse "its Slurm was built without $plugin."
done
if [ ! -e /usr/include/slurm/spank.h ]; then
    [ -e "$prefix/include/slurm/spank.h" ] ||
        refuse "it lacks Slurm's headers, which the cluster's own plugins are compiled with."
    ln -s "$prefix/include/slurm" /usr/include/slurm
fi

# The place of slurm.conf is compiled in.
library=$(find "$prefix"/lib* -name libslurmfull.so -print -quit)
folder=$(dirname "$(grep -aoE '/[[:graph:]]*/slurm\.conf' "$library" | grep -v '^/run/' | sed -n 1p)")
if [ ! "$folder" -ef /etc/slurm ]; then
    [[ $folder == /*/* ]] || refuse "its Slurm must keep its configuration in a folder of its own."
    mkdir -p "$folder"
    cp -a "$folder/." /etc/slurm
    rm -r "$folder"
    ln -s /etc/slurm "$folder"
fi
