"""Hold processes still while a fault is delivered.

Slurm takes about a second to preempt a job, in which the job would run far past its trigger.
SIGSTOP will not do, as Slurm sends SIGCONT before every signal, and the cgroup freezer is Slurm's
own. A ptrace stop outlasts both, and leaves signals pending until it ends.
"""

from __future__ import annotations

import ctypes
import os
import signal
import threading
import time
from typing import Callable

from agent import channel, mount, processes
from agent.sharedfs.callers import is_doomed

_PTRACE_SEIZE = 0x4206
_PTRACE_INTERRUPT = 0x4207
_ptrace = ctypes.CDLL(None).ptrace
_ptrace.argtypes = [ctypes.c_long] * 4

# These arrive in the ordinary course of things, or before the signal that matters.
_ROUTINE = (signal.SIGCHLD, signal.SIGCONT, signal.SIGTSTP, signal.SIGALRM, signal.SIGURG)
_TELLING = ~sum(1 << (number - 1) for number in _ROUTINE)


class _Hold:
    """A tracer thread. The kernel lets all its tracees go when it ends."""

    def __init__(self, find: Callable[[], list[int]]) -> None:
        self.pids: set[int] = set()
        self._find = find
        self._seized = threading.Event()
        self._over = threading.Event()
        self._tracer = threading.Thread(target=self._trace, daemon=True)
        self._tracer.start()
        self._seized.wait()

    def _trace(self) -> None:
        tried: set[int] = set()
        while True:  # until a pass finds no thread that was started during the last one
            self.pids.update(self._find())
            new = {tid for pid in self.pids for tid in processes.threads(pid)} - tried
            if not new:
                break
            for tid in new:
                if _ptrace(_PTRACE_SEIZE, tid, 0, 0) == 0:
                    _ptrace(_PTRACE_INTERRUPT, tid, 0, 0)
            tried |= new
        self._seized.set()
        self._over.wait()

    def end(self) -> None:
        self._over.set()
        self._tracer.join()


_lock = threading.Lock()
_parked: dict[int, _Hold] = {}
_frozen: list[_Hold] = []


def park(job: int) -> channel.Message:
    with _lock:
        if job not in _parked:
            _parked[job] = _Hold(lambda: processes.of_job(job))
        return {"processes": len(_parked[job].pids)}


def unpark(job: int) -> None:
    with _lock:
        if hold := _parked.pop(job, None):
            if _frozen:  # a thread has one tracer, so the freeze could not take these itself
                _frozen.append(hold)
            else:
                hold.end()


def _pending(pid: int) -> int:
    return int(processes.status(pid).get("ShdPnd", "0"), 16) & _TELLING


def _was_reached(pid: int) -> bool:
    if not processes.is_alive(pid) or _pending(pid):
        return True
    # Slurm suspends a job with the freezer.
    freezer = processes.cgroup(pid, "freezer")
    for name, frozen in (("freezer.state", "FROZEN"), ("cgroup.events", "frozen 1")):
        try:
            if freezer and frozen in (freezer / name).read_text():
                return True
        except OSError:
            continue
    return False


def await_signal(job: int, timeout: float) -> channel.Message:
    """Wait until Slurm has signalled, suspended or killed a parked job. Names the signals."""
    deadline = time.monotonic() + timeout
    pids = _parked[job].pids if job in _parked else set()
    while pids and time.monotonic() < deadline and not any(map(_was_reached, pids)):
        time.sleep(0.005)
    masks = [_pending(pid) for pid in pids]
    names = [s.name for s in signal.Signals if any(mask >> (s - 1) & 1 for mask in masks)]
    return {"signals": names, "condemned": _condemned(pids)}


def _condemned(pids: set[int]) -> list[int]:
    """The threads that Slurm is about to kill, having signalled only their step's task to death."""
    dying = {processes.cgroup(pid, "freezer") for pid in pids if _pending(pid) and is_doomed(pid)}
    spared = (pid for pid in pids if not _pending(pid))
    return [
        t for p in spared if processes.cgroup(p, "freezer") in dying for t in processes.threads(p)
    ]


def await_death(thread: int, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while processes.is_alive(thread) and time.monotonic() < deadline:
        time.sleep(0.005)


def bystanders() -> list[int]:
    """Every process but those that keep the harness in touch with this host."""
    return [pid for pid in processes.everyone() if pid not in (1, os.getpid(), mount.pid())]


def freeze() -> None:
    with _lock:
        _frozen.append(_Hold(bystanders))


def thaw() -> None:
    with _lock:
        while _frozen:
            _frozen.pop().end()
