"""Getting and setting attributes, which is also where a job's stat and read are noticed.

FUSE has no request for either system call: both may be served from the kernel's caches. Both
do ask for expired attributes, so a watched file's attributes are handed out already expired, and
/proc tells which system call is asking.
"""

from __future__ import annotations

import errno
import os
import stat
import time

from . import callers, wire
from .capacity import Freed
from .host import Host
from .inodes import Node, by_descriptor
from .watches import Call


def _retry_unless_by_descriptor(call: Call) -> None:
    call.is_retried = lambda number: (
        number == errno.ESTALE and not call.system_call.takes_descriptor()
    )


class Attributes:
    def __init__(self, host: Host) -> None:
        self._host = host

    def getattr(self, request: wire.Request) -> wire.Reply:
        node = self._host.inodes.by_id[request.node]
        flags, handle = wire.GETATTR_IN.unpack_from(request.body)
        if flags & wire.GETATTR_HAS_HANDLE:
            call = self._watched_read(request, node, handle)
        else:
            call = self._watched_stat(request, node)
        return self._host.holds.gate(call, lambda: self._get(request, node))

    def setattr(self, request: wire.Request) -> wire.Reply:
        host = self._host
        node = host.inodes.by_id[request.node]
        valid, size, atime, mtime, atime_ns, mtime_ns, mode, uid, gid = wire.SETATTR_IN.unpack_from(
            request.body
        )
        owner = (uid if valid & wire.SET_UID else -1, gid if valid & wire.SET_GID else -1)

        def change() -> bytes:
            host.writeback.flush(node)
            with host.inodes.reach(node) as fd:
                path = by_descriptor(fd)
                if owner != (-1, -1):
                    os.chown(path, *owner)
                if valid & wire.SET_MODE:
                    os.chmod(path, stat.S_IMODE(mode))
                if valid & wire.SET_SIZE:
                    with open(path, "r+b", buffering=0) as file:
                        freed = host.writeback.truncate(node, file.fileno(), size)
                    host.holds.note_freed(node, Freed(freed))
                elif valid & (wire.SET_ATIME | wire.SET_MTIME):
                    old = os.fstat(fd)
                    times = (
                        atime * 10**9 + atime_ns if valid & wire.SET_ATIME else old.st_atime_ns,
                        mtime * 10**9 + mtime_ns if valid & wire.SET_MTIME else old.st_mtime_ns,
                    )
                    os.utime(path, ns=times)
                node.remember(os.fstat(fd))
            return host.caches.attributes(node)

        if valid & wire.SET_SIZE:
            op = "truncate"
        else:
            op = "utime" if valid & (wire.SET_ATIME | wire.SET_MTIME) else "chmod"
        details = {"growth": max(0, size - node.size)} if op == "truncate" else {}
        call = host.holds.watched(request, op, node, **details)
        if call is not None:
            _retry_unless_by_descriptor(call)
        return host.holds.gate(call, change)

    def _get(self, request: wire.Request, node: Node) -> bytes:
        # The kernel asks again after any read or write, sooner than an NFS client would.
        is_cached = time.monotonic() < node.expires or self._host.stale.keeps(node, node.expires)
        if node.changed or not is_cached:
            try:
                node.remember(self._host.inodes.status(node))
            except OSError as failure:
                if not (is_cached and failure.errno == errno.ESTALE):
                    raise
        else:
            self._host.stale.note_attributes(request, node)
        return self._host.caches.attributes(node)

    def _watched_read(self, request: wire.Request, node: Node, handle: int) -> Call | None:
        call = self._host.holds.watched(request, "read", node, handle=handle)
        if call is None or call.system_call.name not in callers.READS:
            return None
        call.details["offset"], call.details["size"] = call.system_call.extent()
        return call

    def _watched_stat(self, request: wire.Request, node: Node) -> Call | None:
        call = self._host.holds.watched(request, "stat", node)
        if call is None or call.system_call.name not in callers.STATS:
            return None
        if node.kind == stat.S_IFDIR and call.system_call.path() != call.path:
            return None  # a permission check on the way to another file
        _retry_unless_by_descriptor(call)
        return call
