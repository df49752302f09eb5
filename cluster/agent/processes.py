"""What /proc says about this host's processes. Any of them may end at any moment."""

from __future__ import annotations

import os
import re
from pathlib import Path

from agent import paths

_JOB_CGROUP = re.compile(r"/job_(\d+)/")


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


def job_of(pid: int) -> int | None:
    """The Slurm job that a process or thread belongs to, slurmstepd included."""
    if match := _JOB_CGROUP.search(read(pid, "cgroup")):
        return int(match[1])
    # slurmstepd opens a task's log before the task has joined any cgroup.
    leader = int(status(pid).get("Tgid", pid))
    if read(leader, "comm") == "slurmstepd\n" and (
        match := re.match(r"slurmstepd: \[(\d+)\.", read(leader, "cmdline"))
    ):
        return int(match[1])
    return None


def of_job(job: int) -> list[int]:
    """The job's own live processes, without Slurm's helpers."""
    return [
        pid
        for pid in everyone()
        if f"/job_{job}/" in (cgroups := read(pid, "cgroup"))
        and "/step_extern" not in cgroups
        and read(pid, "comm") != "slurmstepd\n"
        and is_alive(pid)
    ]


def cgroup(pid: int, controller: str) -> Path | None:
    """The directory of the cgroup that governs a process, on either cgroup version."""
    rows = [line.split(":", 2) for line in read(pid, "cgroup").splitlines()]
    for _, controllers, path in rows:
        if controller in controllers.split(","):
            return paths.CGROUPS / controller / path.lstrip("/")
    return paths.CGROUPS / rows[-1][2].lstrip("/") if rows else None
