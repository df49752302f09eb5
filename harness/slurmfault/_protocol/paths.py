"""The names and places inside a host that both sides rely on."""

USER = "user"
MOUNT = "/shared"
WORK = f"{MOUNT}/work"

# The one volume that all hosts share.
VOLUME = "/srv/cluster"
BACKING = f"{VOLUME}/export"
RECORDS = f"{VOLUME}/records"

# The real commands. Their links in /usr/bin lead to a shim while they are watched.
SLURM_COMMANDS = "/usr/libexec/slurm"
