"""The host as a whole: its power, and what a test leaves on it."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from pathlib import Path
from typing import Callable

from agent import daemons, files, mount, paths, pausing, processes, users
from agent.commands import system
from slurmfault._protocol.requests import Crash, Freeze, Halt, Scrub, Thaw, WakeSuspended


def _kill_all(find: Callable[[], list[int]], timeout: float) -> list[int]:
    """Kill until none is found, which outruns a fork bomb. Returns those that would not die."""
    deadline = time.monotonic() + timeout
    while alive := [pid for pid in find() if processes.is_alive(pid)]:
        if time.monotonic() > deadline:
            break
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in alive:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        time.sleep(0.002)
    return alive


def _empty_memory() -> None:
    """Remove what outlives its processes but not a reboot: scratch files and IPC objects."""
    files.empty(*paths.SCRATCH)
    for kind, option in (("shm", "-m"), ("sem", "-s"), ("msg", "-q")):
        rows = Path("/proc/sysvipc", kind).read_text().splitlines()[1:]
        if rows:
            system("ipcrm", *(word for row in rows for word in (option, row.split()[1])))


@WakeSuspended.handler
def wake_suspended(_: WakeSuspended) -> None:
    for state in paths.CGROUPS.glob("freezer/slurm*/**/freezer.state"):
        with contextlib.suppress(OSError):  # its job has just ended
            state.write_text("THAWED")


@Crash.handler
def crash(request: Crash) -> None:
    pausing.freeze(Freeze())  # so that no process notices another's end
    mount.crash()
    wake_suspended(WakeSuspended())
    _kill_all(pausing.bystanders, request.timeout)
    pausing.thaw(Thaw())
    _empty_memory()
    files.empty(paths.RUN / "spool")


@Scrub.handler
def scrub(request: Scrub) -> list[str]:
    def strays() -> list[int]:
        return [
            pid
            for pid in processes.everyone()
            if processes.uid_of(pid) in users.uids.values() and not processes.is_slurmstepd(pid)
        ]

    problems = [f"process {pid} does not end" for pid in _kill_all(strays, request.timeout)]
    _empty_memory()
    return problems + [f"{name} is not running" for name in daemons.dead_daemons()]


@Halt.handler
def halt(request: Halt) -> list[str]:
    spared = daemons.pids(request.spared)
    wake_suspended(WakeSuspended())
    alive = _kill_all(lambda: sorted(set(pausing.bystanders()) - spared), request.timeout)
    _empty_memory()
    if processes.jobs_have_cgroups:
        _remove_job_cgroups()
    files.empty(paths.RUN / "spool", paths.RUN / "state")
    daemons.forget_dead()
    for file in request.files:
        files.install(file)
    return [f"process {pid} does not end" for pid in alive]


def _remove_job_cgroups() -> None:
    for folder, _, _ in os.walk(paths.CGROUPS, topdown=False):
        if "/job_" in folder:
            with contextlib.suppress(OSError):  # no later job has that id
                os.rmdir(folder)
