"""The host as a whole: its power and its clock."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import pwd
import signal
import time
from typing import Callable

from agent import channel, daemons, files, mount, parking, paths, processes

_BETWEEN_JUMPS = 2.9
_last_jump = -_BETWEEN_JUMPS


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


def crash(timeout: float) -> None:
    """Lose everything that a power cut would, before any process can notice another's end."""
    parking.freeze()
    mount.filesystem({"do": "crash"})
    for state in paths.CGROUPS.glob("freezer/slurm*/**/freezer.state"):
        state.write_text("THAWED")  # on cgroup v1, not even SIGKILL reaches a suspended job
    _kill_all(parking.bystanders, timeout)
    parking.thaw()
    files.empty(*paths.SCRATCH, paths.RUN / "spool")


def scrub(timeout: float) -> channel.Message:
    """Remove what a test left on this host, and name anything that is still wrong."""
    uid = pwd.getpwnam(paths.USER).pw_uid

    def strays() -> list[int]:
        return [
            pid
            for pid in processes.everyone()
            if processes.uid_of(pid) == uid and processes.read(pid, "comm") != "slurmstepd\n"
        ]

    problems = [f"process {pid} does not end" for pid in _kill_all(strays, timeout)]
    files.empty(*paths.SCRATCH)
    return {"problems": problems + [f"{name} is not running" for name in daemons.dead_daemons()]}


def move_clock(seconds: int, target: int) -> channel.Message:
    """Move every host's clock on to `target`, and by at least `seconds`."""
    global _last_jump
    # Each jump makes slurmctld ping the nodes, and it must have noted their last answers by then.
    time.sleep(max(0, _last_jump + _BETWEEN_JUMPS - time.monotonic()))
    # It starts its work on the full second, and a message in flight would time out.
    if not 0.4 <= (fraction := time.time() % 1) <= 0.9:
        time.sleep((0.4 - fraction) % 1)
    with open(paths.CLOCK, "r+b") as file, mmap.mmap(file.fileno(), 8) as word:
        offset = ctypes.c_int64.from_buffer(word)
        before = int(time.time()) + offset.value
        step = max(seconds, target - before)
        offset.value += step
        del offset
    _last_jump = time.monotonic()
    return {"moved": step, "now": before + step}
