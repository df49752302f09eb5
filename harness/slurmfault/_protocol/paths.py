"""The names and places inside a host that both sides rely on."""

USER = "user"
MOUNT = "/shared"
WORK = f"{MOUNT}/work"
HOME = f"{MOUNT}/home"
SHARED_SOFTWARE = f"{MOUNT}/software"
# The addresses that the name server gives.
ZONE = "/run/slurmfault/zone"

# The one volume that all hosts share.
VOLUME = "/srv/cluster"
BACKING = f"{VOLUME}/export"
BACKED_SOFTWARE = f"{BACKING}/software"
RECORDS = f"{VOLUME}/records"
OWNER = f"{VOLUME}/owner"

# The real commands. Their links in /usr/bin lead to a shim while they are watched.
SLURM_COMMANDS = "/usr/libexec/slurm"
# cluster/setup/site.sh reads this list, and adopt.sh repeats it.
COMMANDS = (
    *("sacct", "sacctmgr", "salloc", "sattach", "sbatch", "sbcast", "scancel", "scontrol"),
    *("scrontab", "sdiag", "sinfo", "sprio", "squeue", "sreport", "srun", "sshare", "sstat"),
    "strigger",
)


def home_of(user: str) -> str:
    return HOME if user == USER else f"{MOUNT}/users/{user}"
