"""Act on a job's tasks as they start, before their programs' first instruction.

A fault that reached only the processes that exist would miss a step that Slurm is still launching,
and every later one. native/spank_tasks.c announces each new task of an intercepted job.
"""

from __future__ import annotations

import socket
import threading
from typing import Callable

from agent import paths, processes, ptrace, sockets

_lock = threading.Lock()
_actions: dict[int, dict[str, Callable[[int], object]]] = {}


def listen() -> None:
    def announced(client: socket.socket, pid: int) -> None:
        _follow(int(client.recv(16)), pid, client.close)

    paths.INTERCEPTED_JOBS.mkdir()
    sockets.serve(paths.TASK_SOCKET, 0o600, announced)


def intercept(job: int, key: str, action: Callable[[int], object]) -> None:
    """Call `action` with the id of each task that starts. The task waits until it returns."""
    with _lock:
        _actions.setdefault(job, {})[key] = action
        (paths.INTERCEPTED_JOBS / str(job)).touch()
    for pid in processes.launching(job):  # it may have passed the plugin already
        is_traced = threading.Event()
        tracer = threading.Thread(target=_follow, args=(job, pid, is_traced.set), daemon=True)
        tracer.start()
        ptrace.await_attached(tracer, is_traced)


def release(job: int, key: str) -> None:
    with _lock:
        if _actions.get(job, {}).pop(key, None) and not _actions[job]:
            del _actions[job]
            (paths.INTERCEPTED_JOBS / str(job)).unlink()


def _follow(job: int, pid: int, let_go: Callable[[], object]) -> None:
    is_followed = ptrace.stop_at_exec(pid) and processes.is_slurmstepd(pid)
    let_go()
    if not (is_followed and ptrace.await_exec(pid)):
        return
    done: set[str] = set()
    while due := [item for item in _actions.get(job, {}).copy().items() if item[0] not in done]:
        key, action = due[0]
        done.add(key)
        action(pid)
