"""Where things are inside a host."""

from pathlib import Path

from slurmfault._protocol import paths as shared

USER = shared.USER
MOUNT = Path(shared.MOUNT)
VOLUME = Path(shared.VOLUME)
BACKING = Path(shared.BACKING)
BACKED_SOFTWARE = Path(shared.BACKED_SOFTWARE)
RECORDS = Path(shared.RECORDS)
SLURM_COMMANDS = Path(shared.SLURM_COMMANDS)
CLOCK = VOLUME / "clock"

RUN = Path("/run/slurmfault")
LOGS = RUN / "log"
COMPLETIONS = RUN / "completions"
ZONE = Path(shared.ZONE)
SHIM_SOCKET = RUN / "shim.sock"
# As in native/spank_tasks.c.
INTERCEPTED_JOBS = RUN / "intercepted"
TASK_SOCKET = RUN / "task.sock"

CGROUPS = Path("/sys/fs/cgroup")
SCRATCH = (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"), Path("/dev/mqueue"))
