"""Where things are inside a host."""

from pathlib import Path

USER = "user"
MOUNT = Path("/shared")

# The one volume that all hosts share.
VOLUME = Path("/srv/cluster")
BACKING = VOLUME / "export"
CLOCK = VOLUME / "clock"
RECORDS = VOLUME / "records"

RUN = Path("/run/slurmfault")
LOGS = RUN / "log"
COMPLETIONS = RUN / "completions"
HIDE_PROC = RUN / "hide-proc"
SHIM_SOCKET = RUN / "shim.sock"

SLURM_COMMANDS = Path("/usr/libexec/slurm")
CGROUPS = Path("/sys/fs/cgroup")
SCRATCH = (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"))
