"""The names and places inside a host that both sides rely on."""

USER = "user"
MOUNT = "/shared"
WORK = f"{MOUNT}/work"

# The one volume that all hosts share.
VOLUME = "/srv/cluster"
BACKING = f"{VOLUME}/export"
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
