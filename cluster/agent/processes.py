"""What /proc says about this host's processes. Any of them may end at any moment."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import time
from pathlib import Path

from agent import paths
from agent.sharedfs.callers import has_program
from slurmfault._protocol.requests import (
    RANK_VARIABLES,
    JobProcesses,
    ListProcesses,
    Process,
    SignalProcess,
)

_JOB_CGROUP = re.compile(r"/job_(\d+)/")
_STEP_DAEMON = re.compile(r"slurmstepd: \[(\d+)\.(\w*)")
_RANK = re.compile(rf"(?:^|\0)({'|'.join(RANK_VARIABLES)}|SLURM_STEP_ID)=(\d{{1,9}})(?=\0)")
_CPU_TIMES = slice(11, 15)
_START_TIME = slice(19, 20)

# False under Slurm 20.11 on cgroup v2, and where a site sets another ProctrackType.
jobs_have_cgroups = True

# A group marks the commands that faults run, since all their descendants inherit it.
UNWATCHED_GROUP = 19_999
any_unwatched = False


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


def of_users() -> list[int]:
    found = []
    for pid in everyone():
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid >= 1000:
                found.append(pid)
    return found


def threads(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def _is_running(thread: int) -> bool:
    return status(thread).get("State", "X")[0] not in "ZX"


def live_thread(pid: int) -> int:
    """A thread through which /proc still describes the process, whose first may have exited."""
    return pid if _is_running(pid) else next(filter(_is_running, threads(pid)), pid)


def is_alive(pid: int) -> bool:
    return _is_running(live_thread(pid))


def is_slurmstepd(pid: int) -> bool:
    return read(pid, "comm") == "slurmstepd\n"


def is_unwatched(pid: int) -> bool:
    return any_unwatched and has_unwatched_group(pid)


def has_unwatched_group(pid: int) -> bool:
    return str(UNWATCHED_GROUP) in status(pid).get("Groups", "").split()


def parent_of(pid: int) -> int:
    return int(status(pid).get("PPid", 0))


def signal_thread(thread: int, number: int) -> None:
    ctypes.CDLL(None).tgkill(int(status(thread).get("Tgid", thread)), thread, number)


def uid_of(pid: int) -> int | None:
    ids = status(pid).get("Uid")
    return int(ids.split()[0]) if ids else None


def _step_served_by(pid: int) -> re.Match[str] | None:
    """The job and the step, if this is a slurmstepd."""
    return _STEP_DAEMON.match(read(pid, "cmdline")) if is_slurmstepd(pid) else None


def is_batch_shell(pid: int) -> bool:
    step = _step_served_by(parent_of(pid))
    return bool(step and step[2] == "batch")


def _mount_namespace(pid: int) -> str | None:
    try:
        return os.readlink(f"/proc/{live_thread(pid)}/ns/mnt")
    except OSError:
        return None


def _jobs_by_descent() -> dict[int, int]:
    """The job of each process that a task started, found without cgroups.

    An orphan has lost its ancestors, but keeps its task's mount namespace (see spank_tasks.c).
    """
    pids = everyone()
    parents = {pid: parent_of(pid) for pid in pids}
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
        cgroups = {pid: read(live_thread(pid), "cgroup") for pid in everyone()}
        members = [p for p, c in cgroups.items() if f"/job_{job}/" in c and "/step_extern" not in c]
    else:
        members = [pid for pid, owner in _jobs_by_descent().items() if owner == job]
    return [pid for pid in members if not is_slurmstepd(pid) and is_alive(pid)]


def _step_daemons(job: int) -> list[int]:
    steps = {pid: step for pid in everyone() if (step := _step_served_by(pid))}
    return [pid for pid, step in steps.items() if int(step[1]) == job and step[2] != "extern"]


def launching(job: int) -> list[int]:
    """The job's tasks that slurmstepd has forked, and that do not run their programs yet."""
    daemons = _step_daemons(job)
    return [pid for pid in daemons if parent_of(pid) in daemons]


def _seconds(pid: int, fields: slice) -> float:
    """The sum of those times in /proc/PID/stat, counted from the field after the name."""
    if not has_program(live_thread(pid)):
        return 0  # reading would wait for its execve, which may be behind a held write
    ticks = read(pid, "stat").rpartition(") ")[2].split()[fields]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def cgroup(pid: int, controller: str) -> Path | None:
    """The directory of the cgroup that governs a process, on either cgroup version."""
    rows = [line.split(":", 2) for line in read(pid, "cgroup").splitlines()]
    for _, controllers, path in rows:
        if controller in controllers.split(","):
            return paths.CGROUPS / controller / path.lstrip("/")
    return paths.CGROUPS / rows[-1][2].lstrip("/") if rows else None


def _ranks(thread: int) -> dict[str, int]:
    variables = dict(_RANK.findall(read(thread, "environ")))
    if variables.pop("SLURM_STEP_ID", None) is None:  # a batch script has SLURM_PROCID too
        variables.pop("SLURM_PROCID", None)
    return {name: int(value) for name, value in variables.items()}


@ListProcesses.handler
def list_processes(request: ListProcesses) -> JobProcesses:
    found = []
    for pid in of_job(request.job):
        thread = live_thread(pid)
        fields = status(thread)
        with contextlib.suppress(KeyError):  # it is ending
            process = Process(
                pid=pid,
                name=fields["Name"],
                command=read(thread, "cmdline").replace("\0", " ").strip(),
                resident_kb=int(fields["VmRSS"].split()[0]),
                is_asleep=fields["State"][0] in "ST",
                ranks=_ranks(thread),
            )
            found.append(process)
    now = time.clock_gettime(time.CLOCK_BOOTTIME)
    starts = (_seconds(pid, _START_TIME) or now for pid in _step_daemons(request.job))
    used = sum(_seconds(each.pid, _CPU_TIMES) for each in found if request.timed)
    return JobProcesses(found, now - min(starts, default=now), used)


@SignalProcess.handler
def signal_process(request: SignalProcess) -> None:
    os.kill(request.pid, request.number)
