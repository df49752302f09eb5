"""Hold processes still while a fault is delivered.

Slurm takes about a second to preempt a job, in which the job would run far past its trigger.
SIGSTOP will not do, as Slurm sends SIGCONT before every signal, and the cgroup freezer is Slurm's
own. A ptrace stop outlasts both, and leaves signals pending until it ends.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from dataclasses import dataclass, field
from typing import Callable

from agent import mount, processes, ptrace, tasks, waiting
from agent.sharedfs.callers import is_doomed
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
# Each process gets a tracer of its own, as one inside execve makes its tracer wait. Those of a
# fork bomb must share, or the tracers would use up the host's threads.
_MOST_TRACERS = 512


class _Tracer:
    """A thread that stops some processes, and holds them until it is released."""

    def __init__(self, pids: list[int]) -> None:
        self.pids = pids
        self.released = threading.Event()
        self._tried: set[int] = set()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._trace, daemon=True)
        self._thread.start()

    def await_stop(self) -> None:
        ptrace.await_attached(self._thread, self._stopped)

    def await_end(self) -> None:
        """One that still waits for an execve holds nothing that could run, and ends after it."""
        if self._stopped.is_set():
            self._thread.join(waiting.PATIENCE)
        else:
            for thread in self._tried.difference(self.pids):
                ptrace.reap(thread)

    def _trace(self) -> None:
        # Until a pass finds no thread that was started during the last one.
        while new := {t for pid in self.pids for t in processes.threads(pid)} - self._tried:
            self._tried = self._tried | new
            for thread in [thread for thread in new if not ptrace.stop(thread)]:
                _stop_debugged(thread)
        self._stopped.set()
        self.released.wait()


def _stop_debugged(thread: int) -> None:
    """A thread under gdb or strace waits for its tracer at any signal, and that is stopped."""
    tracer = int(processes.status(thread).get("TracerPid", 0))
    if tracer and tracer not in processes.threads(os.getpid()):
        processes.signal_thread(thread, signal.SIGURG)  # which programs ignore by default


@dataclass
class _Pause:
    keys: set[str] = field(default_factory=set)
    pids: set[int] = field(default_factory=set)
    tracers: list[_Tracer] = field(default_factory=list)
    over: threading.Event = field(default_factory=threading.Event)

    def stop(self, find: Callable[[], list[int]]) -> None:
        while new := sorted(set(find()) - self.pids):
            self.pids.update(new)
            shares = (new[first::_MOST_TRACERS] for first in range(min(len(new), _MOST_TRACERS)))
            started = [_Tracer(share) for share in shares]
            self.tracers += started
            for tracer in started:
                tracer.await_stop()

    def hold_task(self, pid: int) -> None:
        self.pids.add(pid)
        self.over.wait()

    def end(self) -> None:
        self.over.set()
        for tracer in self.tracers:
            tracer.released.set()
        for tracer in self.tracers:
            tracer.await_end()


_lock = threading.Lock()
_paused: dict[int, _Pause] = {}
_frozen: list[_Pause] = []


@PauseJob.handler
def pause_job(request: PauseJob) -> int:
    with _lock:
        pause = _paused.setdefault(request.job, _Pause())
        pause.keys.add(request.key)
        tasks.intercept(request.job, request.key, pause.hold_task)
        pause.stop(lambda: processes.of_job(request.job))
        return sum(map(processes.is_alive, list(pause.pids)))


@ResumeJob.handler
def resume_job(request: ResumeJob) -> None:
    with _lock:
        tasks.release(request.job, request.key)
        pause = _paused[request.job]
        pause.keys.remove(request.key)
        if pause.keys:
            return
        del _paused[request.job]
        if _frozen:  # a thread has one tracer, so the freeze could not take these itself
            _frozen.append(pause)
        else:
            pause.end()


@ResumeBatchShell.handler
def resume_batch_shell(request: ResumeBatchShell) -> None:
    with _lock:
        pause = _paused.get(request.job, _Pause())
        for tracer in pause.tracers:
            if all(map(processes.is_batch_shell, tracer.pids)):
                pause.pids.difference_update(tracer.pids)
                tracer.released.set()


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
    pids = set(filter(processes.is_alive, _paused.get(request.job, _Pause()).pids.copy()))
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
        _frozen.append(_Pause())
        _frozen[-1].stop(bystanders)


@Thaw.handler
def thaw(_: Thaw) -> None:
    with _lock:
        while _frozen:
            _frozen.pop().end()
