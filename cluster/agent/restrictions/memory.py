"""Take memory away from a job, through the cgroups that Slurm made for it."""

from __future__ import annotations

import contextlib
import errno
import subprocess
import sys
from pathlib import Path

from agent import processes, waiting
from agent.restrictions.limit import Limit, impose
from agent.sharedfs.callers import is_doomed
from slurmfault._protocol.requests import KillForMemory, LimitMemory

# Joins the victim's memory cgroup, and takes memory until the kernel has killed the victim.
# It keeps that memory unmapped, where the kernel's choice of a victim does not count it.
_NEIGHBOUR = """
import os, sys
procs, victim = sys.argv[1:]
open(procs, "w").write("0")
status, taken = open(f"/proc/{victim}/status", "rb", 0), os.memfd_create("taken")
while os.fstat(taken).st_size < 1 << 30 and b"VmRSS" in status.read():
    os.write(taken, b"x" * 65536)
    status.seek(0)
"""
_FIRST_TO_BE_KILLED = "1000"


class _Cgroup:
    """The memory controller of one cgroup, on either cgroup version."""

    def __init__(self, path: Path) -> None:
        unified = (path / "memory.max").exists()
        self._usage = path / ("memory.current" if unified else "memory.usage_in_bytes")
        self._limit = path / ("memory.max" if unified else "memory.limit_in_bytes")

    def usage(self) -> int:
        return int(self._usage.read_text())

    def limit(self) -> int:
        text = self._limit.read_text().strip()
        return sys.maxsize if text == "max" else int(text)

    def set_limit(self, size: int) -> None:
        try:
            self._limit.write_text(str(size))
        except OSError as error:
            if error.errno == errno.EBUSY:  # cgroup v1 refuses a limit below what is in use
                self.set_limit(max(size, self.usage()) + (64 << 10))
            elif error.errno not in (errno.ENOENT, errno.ENODEV):  # it has ended meanwhile
                raise


def _enclosing(pid: int, prefix: str) -> Path | None:
    leaf = processes.cgroup(processes.live_thread(pid), "memory") or Path()
    return next((path for path in (leaf, *leaf.parents) if path.name.startswith(prefix)), None)


def _set_kill_priority(pid: int, value: str) -> None:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        Path(f"/proc/{pid}/oom_score_adj").write_text(value)


class _JobMemory(Limit):
    """Slurm writes the job's own limit again for each new step, so each task renews ours."""

    job: int

    def __init__(self, job: int, path: Path) -> None:
        super().__init__()
        self.job = job
        self.cgroup = _Cgroup(path)
        self.own = self.cgroup.limit()

    def hits(self, value: int) -> int:
        return int(value < self.own)

    def enforce(self, value: int | None) -> None:
        self.cgroup.set_limit(min(self.own, value or self.own))
        # slurmstepd shares the cgroup, and can be larger than a shell script.
        for pid in processes.of_job(self.job):
            _set_kill_priority(pid, _FIRST_TO_BE_KILLED if value else "0")


@LimitMemory.handler
def limit_memory(request: LimitMemory) -> int | None:
    path = next(filter(None, (_enclosing(p, "job_") for p in processes.of_job(request.job))), None)
    if path is None:
        return None
    used = _Cgroup(path).usage()
    limit = impose(request.key, _JobMemory, (request.job, path), lambda _: used + request.free)
    return limit.own - used


@KillForMemory.handler
def kill_for_memory(request: KillForMemory) -> bool | None:
    step, thread = _enclosing(request.pid, "step_"), processes.live_thread(request.pid)
    leaf = processes.cgroup(thread, "memory")
    if step is None or leaf is None:
        return None
    cgroup = _Cgroup(step / "user" if (step / "user").exists() else step)
    own = cgroup.limit()
    _set_kill_priority(request.pid, _FIRST_TO_BE_KILLED)
    # The victim's score gains the limit, which must lift even a shell above the neighbour.
    cgroup.set_limit(min(own, cgroup.usage() + (32 << 20)))
    neighbour = [sys.executable, "-S", "-c", _NEIGHBOUR, str(leaf / "cgroup.procs"), str(thread)]
    try:
        subprocess.run(neighbour, capture_output=True, timeout=waiting.PATIENCE)
    finally:
        cgroup.set_limit(own)
    return is_doomed(thread) or not processes.is_alive(request.pid)
