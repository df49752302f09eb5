"""The part of ptrace(2) that pausing needs. A tracer's tracees go free when its thread ends."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading

from agent import processes, waiting

_CONT = 7
_SEIZE = 0x4206
_INTERRUPT = 0x4207
_TRACE_EXEC = 0x10
_EVENT_EXEC = 4
_WAIT_FOR_ANY_KIND = 0x40000000
# An execve that nothing holds up is over well within this time.
_USUAL_EXEC = 0.2

_ptrace = ctypes.CDLL(None).ptrace
_ptrace.argtypes = [ctypes.c_long] * 4


def stop(thread: int) -> bool:
    """Stop a thread. False if it is gone, or has a tracer already."""
    return bool(_ptrace(_SEIZE, thread, 0, 0) == 0 and _ptrace(_INTERRUPT, thread, 0, 0) == 0)


def stop_at_exec(pid: int) -> bool:
    """Arrange for `await_exec`. False if the process is gone, or has a tracer already."""
    return bool(_ptrace(_SEIZE, pid, 0, _TRACE_EXEC) == 0)


def is_attaching(tracer: threading.Thread) -> bool:
    """Whether it waits for a process to get through execve, which keeps tracers out."""
    return processes.read(tracer.native_id or 0, "syscall").split()[1:2] == [hex(_SEIZE)]


def await_attached(tracer: threading.Thread, is_attached: threading.Event) -> None:
    """Return once the tracer has its processes, or waits for one that is held inside execve.

    That call may be held for this very pause. The tracer gets the process once it goes on.
    """
    if not is_attached.wait(_USUAL_EXEC):
        waiting.poll(lambda: is_attached.is_set() or is_attaching(tracer), "a process to stop")


def reap(thread: int) -> None:
    """Take the status of a traced thread if it has ended. Another's execve waits for that."""
    with contextlib.suppress(ChildProcessError):
        os.waitpid(thread, os.WNOHANG | _WAIT_FOR_ANY_KIND)


def await_exec(pid: int) -> bool:
    """Return once the process stands before its new program's first instruction, or has ended."""
    while os.WIFSTOPPED(status := os.waitpid(pid, _WAIT_FOR_ANY_KIND)[1]):
        event = status >> 16
        if event == _EVENT_EXEC:
            return True
        _ptrace(_CONT, pid, 0, 0 if event else os.WSTOPSIG(status))
    return False
