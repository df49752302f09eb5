"""Mount the shared filesystem, and serve it until standard input ends."""

from __future__ import annotations

import contextlib
import os
import resource
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from . import linux, wire
from .capacity import Capacity
from .control import Control, emit
from .host import Host
from .inodes import Inodes, Node
from .server import Server


def _mount(backing: str, mountpoint: str, host: str, state: str, capacity: int) -> Host:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    linux.keep_capabilities()
    inodes = Inodes(backing, mountpoint)
    bound = Capacity(backing, state, host, capacity)
    os.umask(0)  # the kernel has applied the caller's
    return Host(wire.Channel(mountpoint), inodes, bound, emit)


def _run_then_exit(work: Callable[[], None], host: Host, mountpoint: str) -> NoReturn:
    """End the process when `work` ends: the daemon is of no use without any one of its threads."""
    status = 0
    try:
        work()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    with host.lock, contextlib.suppress(OSError):  # already unmounted
        host.writeback.flush_all()
        linux.unmount(mountpoint)
    os._exit(status)


def serve(
    backing: str, mountpoint: str, host: str, state: str, capacity: int, attribute_cache: float
) -> NoReturn:
    Node.cache_seconds = attribute_cache
    try:
        mounted = _mount(backing, mountpoint, host, state, capacity)
    except OSError as failure:
        sys.exit(
            f"cannot mount the shared filesystem at {mountpoint}: {failure}. It needs "
            "both directories, /dev/fuse, CAP_SYS_ADMIN and no AppArmor profile that denies mount."
        )
    server = Server(mounted)
    for work in (server.run, mounted.timers.run):
        threading.Thread(target=_run_then_exit, args=(work, mounted, mountpoint)).start()
    emit({"event": "ready"})
    _run_then_exit(Control(mounted, server.files).run, mounted, mountpoint)
