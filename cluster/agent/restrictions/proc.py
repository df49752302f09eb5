"""Hide /proc from a job. Each task has a mount namespace of its own; see native/spank_tasks.c."""

from __future__ import annotations

import contextlib
import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

from agent import processes
from agent.restrictions.limit import Limit, impose
from slurmfault._protocol.requests import HideProc

_libc = ctypes.CDLL(None, use_errno=True)
_CLONE_FS = 0x200
_MS_RDONLY = 1
_MNT_DETACH = 2


class _HiddenProc(Limit):
    job: int

    def __init__(self, job: int) -> None:
        super().__init__()
        self.job = job
        self._has_hidden = False

    def hits(self, value: int) -> int:
        return int(self._has_hidden)

    def enforce(self, value: int | None) -> None:
        for pid in processes.of_job(self.job):
            with ThreadPoolExecutor(1) as thread:
                changing = thread.submit(_set_hidden, processes.live_thread(pid), value is not None)
                self._has_hidden |= changing.result()


def _set_hidden(pid: int, hidden: bool) -> bool:
    """Runs in a thread of its own, which moves into the process's mount namespace for good.

    Returns whether it has hidden a /proc.
    """
    with contextlib.ExitStack() as opened:
        try:
            namespace, root = (os.open(f"/proc/{pid}/{x}", os.O_RDONLY) for x in ("ns/mnt", "root"))
        except (FileNotFoundError, ProcessLookupError):
            return False
        opened.callback(os.close, namespace)
        opened.callback(os.close, root)
        if os.fstat(namespace).st_ino == os.stat("/proc/self/ns/mnt").st_ino:
            return False  # it is no task, and shares the namespace of Slurm's daemons
        _check(_libc.unshare(_CLONE_FS))
        _check(_libc.setns(namespace, 0))
        os.fchdir(root)
    if hidden and os.path.exists("proc/stat"):
        _check(_libc.mount(b"none", b"proc", b"tmpfs", _MS_RDONLY, None))
        return True
    if not hidden and os.path.ismount("proc") and not os.path.exists("proc/stat"):
        _check(_libc.umount2(b"proc", _MNT_DETACH))
    return False


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@HideProc.handler
def hide_proc(request: HideProc) -> None:
    impose(request.key, _HiddenProc, (request.job,), lambda _: 0)
