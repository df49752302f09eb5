"""Mount the shared filesystem, and serve it until standard input ends."""

from __future__ import annotations

import argparse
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


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m agent.sharedfs", description=__doc__)
    parser.add_argument("backing", type=os.path.abspath, help="the directory that all hosts share")
    parser.add_argument("mountpoint", type=os.path.abspath)
    parser.add_argument("--host", required=True, help="this host's name")
    parser.add_argument("--state", required=True, help="a shared directory outside the backing one")
    parser.add_argument("--capacity", required=True, type=int, help="bytes, for all hosts together")
    parser.add_argument(
        "--attribute-cache", type=float, default=3, help="seconds; 0 makes all hosts coherent"
    )
    return parser.parse_args()


def _mount(arguments: argparse.Namespace) -> Host:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    linux.keep_capabilities()
    Node.cache_seconds = arguments.attribute_cache
    inodes = Inodes(arguments.backing, arguments.mountpoint)
    capacity = Capacity(arguments.backing, arguments.state, arguments.host, arguments.capacity)
    os.umask(0)  # the kernel has applied the caller's
    return Host(wire.Channel(arguments.mountpoint), inodes, capacity, emit)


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


def main() -> None:
    arguments = _parse_arguments()
    try:
        host = _mount(arguments)
    except OSError as failure:
        sys.exit(
            f"cannot mount the shared filesystem at {arguments.mountpoint}: {failure}. It needs "
            "both directories, /dev/fuse, CAP_SYS_ADMIN and no AppArmor profile that denies mount."
        )
    server = Server(host)
    for work in (server.run, host.timers.run):
        threading.Thread(target=_run_then_exit, args=(work, host, arguments.mountpoint)).start()
    emit({"event": "ready"})
    _run_then_exit(Control(host, server.files).run, host, arguments.mountpoint)


if __name__ == "__main__":
    main()
