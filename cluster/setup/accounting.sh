#!/bin/sh
# Create the accounting database now, so that a cluster only has to copy it.
set -eu

await() {
    tries=0
    until "$@" > /dev/null 2>&1; do
        tries=$((tries + 1))
        [ "$tries" -lt 1200 ] || { cat /run/slurmfault/log/* >&2; exit 1; }
        sleep 0.1
    done
}

# A profile that AppArmor has for the machine's own /usr/sbin/mariadbd would apply to this one too.
mkdir -p /usr/libexec/slurmfault
mv /usr/sbin/mariadbd /usr/libexec/slurmfault/
ln -s /usr/libexec/slurmfault/mariadbd /usr/sbin/

install -m 600 -o slurm config/slurmdbd.conf /etc/slurm/
install -m 644 config/mariadb.cnf /etc/mysql/slurmfault.cnf
mkdir -p /run/slurmfault/log /run/slurmfault/state /run/munge /run/mysqld
chown mysql /run/mysqld
chown munge /run/munge
chown slurm /run/slurmfault/state
useradd --no-create-home --home-dir /shared/home --shell /bin/bash user
printf '%s\n' ClusterName=linux SlurmctldHost=localhost AccountingStorageHost=localhost \
    AccountingStorageType=accounting_storage/slurmdbd > /etc/slurm/slurm.conf

export MARIADB_TLS_DISABLE_PEER_VERIFICATION=1  # see mariadb.cnf
options=--defaults-file=/etc/mysql/slurmfault.cnf
mariadb-install-db "$options" --skip-test-db > /run/slurmfault/log/install.log
mariadbd "$options" > /run/slurmfault/log/mariadbd.log 2>&1 &
database=$!
await mariadb --skip-ssl -e 'CREATE DATABASE slurm_acct_db'
setpriv --reuid munge --regid munge --clear-groups munged --foreground --force 2> /dev/null &
munge=$!
await munge -n
slurmdbd -D > /run/slurmfault/log/slurmdbd.log 2>&1 &
dbd=$!
await sacctmgr -n list cluster
sacctmgr -i add cluster linux
sacctmgr -i add account research
sacctmgr -i add user user account=research

kill "$dbd" "$munge"
wait "$dbd" "$munge" || true
mariadb-admin --skip-ssl shutdown
wait "$database"
mv /run/slurmfault/mysql /var/lib/slurmfault-mysql
# Each cluster gets a key and a user id of its own.
userdel user
rm -rf /run/slurmfault /etc/munge/munge.key /etc/slurm/slurm.conf
