#!/bin/sh
# Everything that makes Debian's Slurm a site: plugins, modules and the login environment.
set -eu

cc="gcc -O2 -Wall -Wextra -shared -fPIC"
prefix=$(dirname "$(dirname "$(realpath /usr/sbin/slurmctld)")")
plugins=$(dirname "$(find "$prefix"/lib* -name jobcomp_filetxt.so -print -quit)")
$cc -o "$plugins/job_submit_warning.so" native/job_submit_warning.c
$cc -o /usr/lib/slurmfault-spank.so native/spank_tasks.c
$cc -o /usr/lib/slurmfault-private-tmp.so native/spank_private_tmp.c
$cc -o /usr/lib/slurmfault-clock.so native/clock.c native/timestamps.c -ldl
sh slurmfault_gpus/build.sh
echo /usr/lib/slurmfault-clock.so > /etc/ld.so.preload

# The agent points a command's link at its shim for as long as a test watches that command.
mkdir -p /usr/libexec/slurm
for command in $(/usr/bin/python3 -c 'from slurmfault._protocol.paths import COMMANDS; print(*COMMANDS)'); do
    [ -e "/usr/bin/$command" ] || continue
    mv "/usr/bin/$command" /usr/libexec/slurm/
    ln -s "/usr/libexec/slurm/$command" /usr/bin/
done

mkdir -p /opt/apps/python/bin /opt/modulefiles/python
ln -s /usr/bin/python3 /opt/apps/python/bin/python
cat > /opt/modulefiles/python/3.lua <<'MODULE'
whatis("Python, with a BLAS library of its own")
prepend_path("PATH", "/opt/apps/python/bin")
prepend_path("LD_LIBRARY_PATH", "/opt/apps/python/lib")
MODULE
# Through BASH_ENV every shell would start Lua, for 25 ms, to set a variable that it has inherited.
# shellcheck disable=SC2016
sed -i '/^export FPATH=/s/^/[ -n "${FPATH-}" ] || /' /usr/share/lmod/lmod/init/bash
echo /opt/modulefiles > /etc/lmod/modulespath
[ ! -e /etc/slurmfault/modulespath ] || cat /etc/slurmfault/modulespath >> /etc/lmod/modulespath
cat setup/slurmfault.pth > "$(python3 -c 'import site; print(site.getsitepackages()[0])')/slurmfault.pth"

mkdir -p /etc/slurmfault /shared
echo 'export LANG=C.UTF-8' > /etc/profile.d/locale.sh
sh setup/login-env.sh

/usr/bin/python3 -m compileall -q .
