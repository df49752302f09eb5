"""Hold processes still while a fault is delivered.

Slurm takes about a second to preempt a job, in which the job would run far past its trigger.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from dataclasses import dataclass, field

from agent import mount, processes, tasks
from agent.sharedfs.callers import is_doomed
from agent.stops import Stop
from slurmfault._protocol.requests import (
    AwaitDeath,
    AwaitSignal,
    Freeze,
    PauseJob,
    ResumeBatchShell,
    ResumeJob,
    Signalled,
    Thaw,
)

# These arrive in the ordinary course of things, or before the signal that matters.
_ROUTINE = (
    signal.SIGCHLD,
    signal.SIGCONT,
    signal.SIGTSTP,
    signal.SIGALRM,
    signal.SIGURG,
    signal.SIGWINCH,
)
_SIGNIFICANT = ~sum(1 << (number - 1) for number in _ROUTINE)


@dataclass
class _Pause:
    keys: set[str] = field(default_factory=set)
    stop: Stop = field(default_factory=Stop)


_lock = threading.Lock()
_paused: dict[int, _Pause] = {}
_frozen: list[Stop] = []


@PauseJob.handler
def pause_job(request: PauseJob) -> int:
    with _lock:
        pause = _paused.setdefault(request.job, _Pause())
        pause.keys.add(request.key)
        tasks.intercept(request.job, request.key, pause.stop.add_task)
        pause.stop.add_all(lambda: processes.of_job(request.job))
        return sum(map(processes.is_alive, pause.stop.pids.copy()))


@ResumeJob.handler
def resume_job(request: ResumeJob) -> None:
    with _lock:
        tasks.release(request.job, request.key)
        pause = _paused[request.job]
        pause.keys.remove(request.key)
        if not pause.keys:
            del _paused[request.job]
            pause.stop.end()


@ResumeBatchShell.handler
def resume_batch_shell(request: ResumeBatchShell) -> None:
    with _lock:
        stop = _paused.get(request.job, _Pause()).stop
        stop.release(filter(processes.is_batch_shell, stop.pids.copy()))


def _pending(pid: int, among: int = _SIGNIFICANT) -> int:
    return int(processes.status(pid).get("ShdPnd", "0"), 16) & among


def _was_reached(pid: int, awaited: int) -> bool:
    if not processes.is_alive(pid) or _pending(pid, awaited):
        return True
    # Slurm suspends a job with the freezer.
    freezer = processes.cgroup(pid, "freezer")
    for name, frozen in (("freezer.state", "FROZEN"), ("cgroup.events", "frozen 1")):
        with contextlib.suppress(OSError):
            if freezer and frozen in (freezer / name).read_text():
                return True
    return False


@AwaitSignal.handler
def await_signal(request: AwaitSignal) -> Signalled:
    deadline = time.monotonic() + request.timeout
    pids = set(filter(processes.is_alive, _paused.get(request.job, _Pause()).stop.pids.copy()))
    awaited = 1 << (request.number - 1) if request.number else _SIGNIFICANT
    while pids and time.monotonic() < deadline and not any(_was_reached(p, awaited) for p in pids):
        time.sleep(0.005)
    masks = [_pending(pid, awaited | _SIGNIFICANT) for pid in pids]
    names = [s.name for s in signal.Signals if any(mask >> (s - 1) & 1 for mask in masks)]
    is_killed = request.number == signal.SIGKILL and not all(map(processes.is_alive, pids))
    return Signalled(is_killed or any(mask & awaited for mask in masks), names, _doomed(pids))


def _doomed(pids: set[int]) -> list[int]:
    """The threads that Slurm is about to kill, having signalled only their step's task to death."""
    dying = {processes.cgroup(pid, "freezer") for pid in pids if _pending(pid) and is_doomed(pid)}
    spared = (pid for pid in pids if not _pending(pid))
    return [
        t for p in spared if processes.cgroup(p, "freezer") in dying for t in processes.threads(p)
    ]


@AwaitDeath.handler
def await_death(request: AwaitDeath) -> None:
    deadline = time.monotonic() + request.timeout
    while processes.is_alive(request.thread) and time.monotonic() < deadline:
        time.sleep(0.005)


def bystanders() -> list[int]:
    """Every process but those that keep the harness in touch with this host."""
    return [pid for pid in processes.everyone() if pid not in (1, os.getpid(), mount.pid())]


@Freeze.handler
def freeze(_: Freeze) -> None:
    with _lock:
        _frozen.append(Stop())
        _frozen[-1].add_all(bystanders)


@Thaw.handler
def thaw(_: Thaw) -> None:
    with _lock:
        while _frozen:
            _frozen.pop().end()
