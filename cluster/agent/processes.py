"""What /proc says about this host's processes. Any of them may end at any moment."""

from __future__ import annotations

import os
import re
from pathlib import Path

from agent import paths

_JOB_CGROUP = re.compile(r"/job_(\d+)/")
_STEP_DAEMON = re.compile(r"slurmstepd: \[(\d+)\.(\w*)")

# False under Slurm 20.11 on cgroup v2, and where a site sets another ProctrackType.
jobs_have_cgroups = True


def read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def status(pid: int) -> dict[str, str]:
    fields = (line.partition(":") for line in read(pid, "status").splitlines())
    return {name: value.strip() for name, _, value in fields}


def everyone() -> list[int]:
    return sorted(int(name) for name in os.listdir("/proc") if name.isdigit())


def threads(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def is_alive(pid: int) -> bool:
    return status(pid).get("State", "X")[0] not in "ZX"


def uid_of(pid: int) -> int | None:
    ids = status(pid).get("Uid")
    return int(ids.split()[0]) if ids else None


def resident_kb(pid: int) -> int:
    return int(status(pid).get("VmRSS", "0 kB").split()[0])


def _step_served_by(pid: int) -> re.Match[str] | None:
    """The job and the step, if this is a slurmstepd."""
    return _STEP_DAEMON.match(read(pid, "cmdline")) if read(pid, "comm") == "slurmstepd\n" else None


def _mount_namespace(pid: int) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/ns/mnt")
    except OSError:
        return None


def _jobs_by_descent() -> dict[int, int]:
    """The job of each process that a task started, found without cgroups.

    An orphan has lost its ancestors, but keeps its task's mount namespace (see spank_mounts.c).
    """
    pids = everyone()
    parents = {pid: int(status(pid).get("PPid", 0)) for pid in pids}
    steps = {pid: step for pid in pids if (step := _step_served_by(pid))}
    namespaces = {pid: _mount_namespace(pid) for pid in pids}
    jobs = {}
    for pid in pids:
        ancestor = parents[pid]
        while ancestor and ancestor not in steps:
            ancestor = parents.get(ancestor, 0)
        if ancestor and steps[ancestor][2] != "extern":
            jobs[pid] = int(steps[ancestor][1])
    owners = {namespaces[pid]: job for pid, job in jobs.items()}
    for shared in (None, namespaces[os.getpid()]):
        owners.pop(shared, None)
    return {pid: owners[space] for pid, space in namespaces.items() if space in owners} | jobs


def job_of(pid: int) -> int | None:
    """The Slurm job that a process or thread belongs to, slurmstepd included."""
    if match := _JOB_CGROUP.search(read(pid, "cgroup")):
        return int(match[1])
    # slurmstepd opens a task's log before the task has joined any cgroup.
    leader = int(status(pid).get("Tgid", pid))
    if step := _step_served_by(leader):
        return int(step[1])
    return None if jobs_have_cgroups else _jobs_by_descent().get(leader)


def of_job(job: int) -> list[int]:
    """The job's own live processes, without Slurm's helpers."""
    if jobs_have_cgroups:
        members = [
            pid
            for pid in everyone()
            if f"/job_{job}/" in (cgroups := read(pid, "cgroup")) and "/step_extern" not in cgroups
        ]
    else:
        members = [pid for pid, owner in _jobs_by_descent().items() if owner == job]
    return [pid for pid in members if read(pid, "comm") != "slurmstepd\n" and is_alive(pid)]


def cgroup(pid: int, controller: str) -> Path | None:
    """The directory of the cgroup that governs a process, on either cgroup version."""
    rows = [line.split(":", 2) for line in read(pid, "cgroup").splitlines()]
    for _, controllers, path in rows:
        if controller in controllers.split(","):
            return paths.CGROUPS / controller / path.lstrip("/")
    return paths.CGROUPS / rows[-1][2].lstrip("/") if rows else None
