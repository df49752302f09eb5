"""Measure how much of their time jobs spend on their own work, whatever else the machine does.

Elapsed time grows with the machine's load. Processor time does not, but it can double for seconds
on end while another program, or another virtual machine, uses the other half of a core. So each
look also times a short fixed loop on the job's processor, and scales the job's time by that.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import defaultdict
from typing import NamedTuple

from agent import channel, processes
from agent.sharedfs.callers import has_program
from slurmfault._protocol.events import Effort
from slurmfault._protocol.requests import WatchEffort

_INTERVAL = 0.03
_LOOP_ROUNDS = 4000
# What the loop takes on a usual core. Runs are only compared with each other, so it may be rough.
_LOOP_SECONDS = 7e-5
_MOST_THREADS = 64
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")

_is_wanted = threading.Event()
_has_started = threading.Lock()


class _Process(NamedTuple):
    parent: int
    ticks: int
    """Of processor time, with those of the children that it has waited for."""
    processor: int
    is_asleep: bool
    is_stopped: bool
    is_srun: bool


@WatchEffort.handler
def watch_effort(request: WatchEffort) -> None:
    if not request.is_wanted:
        _is_wanted.clear()
        return
    _is_wanted.set()
    if _has_started.acquire(blocking=False):
        threading.Thread(target=_watch, daemon=True).start()


def _watch() -> None:
    jobs: dict[int, int | None] = {}
    ticks: dict[int, int] = {}
    while _is_wanted.wait():
        began = time.monotonic()
        time.sleep(_INTERVAL)
        jobs = {pid: jobs.get(pid) or processes.job_of(pid) for pid in processes.of_users()}
        found: dict[int, dict[int, _Process]] = defaultdict(dict)
        for pid, job in jobs.items():
            if job and (process := _look_at(pid)):
                found[job][pid] = process
        ticks = {pid: count for pid, count in ticks.items() if pid in jobs}
        elapsed = time.monotonic() - began
        for job, members in found.items():
            if not any(each.is_stopped for each in members.values()):
                channel.send(_effort(job, members, ticks, elapsed))


def _fields(thread: int) -> list[str]:
    """Those after the name. Reading them would wait for an execve that is behind a held write."""
    text = processes.read(thread, f"task/{thread}/stat") if has_program(thread) else ""
    return text.rpartition(") ")[2].split()


def _look_at(pid: int) -> _Process | None:
    name, _, rest = (processes.read(pid, "stat") if has_program(pid) else "").rpartition(") ")
    if not (fields := rest.split()):
        return None
    threads = processes.threads(pid)[:_MOST_THREADS] if fields[17] != "1" else [pid]
    states = ((t, fields if t == pid else _fields(t)) for t in threads)
    awake = next((each for t, each in states if each and not _sleeps(t, each[0])), None)
    return _Process(
        parent=int(fields[1]),
        ticks=sum(map(int, fields[11:15])),
        processor=int((awake or fields)[36]),
        is_asleep=awake is None,
        is_stopped=fields[0] == "t",
        is_srun=name.endswith("(srun"),
    )


def _sleeps(thread: int, state: str) -> bool:
    """A wait for the shared filesystem is the harness's doing, and grows with the load."""
    return state == "S" and processes.read(thread, "wchan") != "request_wait_answer"


def _effort(
    job: int, members: dict[int, _Process], ticks: dict[int, int], elapsed: float
) -> Effort:
    """`ticks` has the most that each tree of processes was seen to have, by its root."""
    trees: dict[int, int] = defaultdict(int)
    for root, process in members.items():
        while members[root].parent in members:
            root = members[root].parent
        trees[root] += process.ticks
    new = sum(max(0, count - ticks.get(root, 0)) for root, count in trees.items())
    ticks.update({root: max(count, ticks.get(root, 0)) for root, count in trees.items()})
    awake = [each for each in members.values() if not each.is_asleep]
    speed = _speed_of((awake or [*members.values()])[-1].processor) if new else 0
    # A task would be a tree of its own. Without one, srun waits for Slurm, which takes any time.
    awaits_slurm = len(trees) == 1 and any(each.is_srun for each in members.values())
    asleep = 0 if awake or awaits_slurm else elapsed
    return Effort(job, new / _TICKS_A_SECOND * speed, asleep, elapsed, awaits_slurm and not awake)


def _speed_of(processor: int) -> float:
    def loop() -> float:
        began = time.thread_time()
        for _ in range(_LOOP_ROUNDS):
            pass
        return time.thread_time() - began

    with contextlib.suppress(OSError):  # the engine has taken that processor away
        os.sched_setaffinity(0, {processor})
    return _LOOP_SECONDS / (min(loop(), loop()) or _LOOP_SECONDS)
