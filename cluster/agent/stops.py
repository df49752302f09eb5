"""Keep processes from running, on behalf of several holders at once.

SIGSTOP will not do, as Slurm sends SIGCONT before every signal, and the cgroup freezer is Slurm's
own. A ptrace stop outlasts both, and leaves signals pending until it ends. A thread has only one
tracer, so all who hold a process share that.
"""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterable
from typing import Callable

from agent import processes, ptrace, waiting

# Each process gets a tracer of its own, as one inside execve makes its tracer wait. Those of a
# fork bomb must share, or the tracers would use up the host's threads.
_MOST_TRACERS = 512

_lock = threading.RLock()
_tracers: dict[int, _Tracer] = {}


class _Tracer:
    """A thread that stops some processes, and holds them until it is released."""

    def __init__(self, pids: list[int]) -> None:
        self.pids = pids
        self.holders: set[Stop] = set()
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
            # The kernel lets its processes go only once the thread has really gone.
            task = f"/proc/self/task/{self._thread.native_id}"
            waiting.poll(lambda: not os.path.exists(task), "a tracer to end")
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


class Stop:
    """One holder's processes. Each runs again when its last holder lets it go."""

    def __init__(self) -> None:
        self.pids: set[int] = set()
        self._is_over = False

    def add(self, pids: Iterable[int]) -> None:
        with _lock:
            new = [] if self._is_over else sorted(set(pids) - self.pids)
            free = [pid for pid in new if pid not in _tracers]
            for first in range(min(len(free), _MOST_TRACERS)):
                tracer = _Tracer(free[first::_MOST_TRACERS])
                _tracers.update(dict.fromkeys(tracer.pids, tracer))
            tracers = {_tracers[pid] for pid in new}
            for tracer in tracers:
                tracer.holders.add(self)
            self.pids.update(new)
        for tracer in tracers:
            tracer.await_stop()

    def add_all(self, find: Callable[[], list[int]]) -> None:
        """Also those that are started meanwhile."""
        while not self._is_over and (new := set(find()) - self.pids):
            self.add(new)

    def add_task(self, pid: int) -> None:
        """For the thread that traces a new task already. It returns when the task may run."""
        self.add([pid])
        if tracer := _tracers.get(pid):
            tracer.released.wait()

    def release(self, pids: Iterable[int]) -> None:
        with _lock:
            tracers = {_tracers[pid] for pid in self.pids.intersection(pids)}
            for tracer in tracers:
                tracer.holders.remove(self)
                self.pids.difference_update(tracer.pids)
            unused = [tracer for tracer in tracers if not tracer.holders]
            for tracer in unused:
                tracer.released.set()
            for tracer in unused:
                tracer.await_end()
                for pid in tracer.pids:
                    del _tracers[pid]

    def end(self) -> None:
        with _lock:
            self._is_over = True
            self.release(self.pids)
