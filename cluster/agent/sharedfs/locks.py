"""File locks that hold across hosts.

Each owner of locks on a file gets a descriptor of the backing file, and its locks are open file
description locks on that. As on NFS, flock is a lock on all bytes, and conflicts with fcntl's.
"""

from __future__ import annotations

import errno
import fcntl
import os
import struct
from collections.abc import Callable
from typing import NamedTuple

from . import wire
from .host import Handle, Host
from .inodes import Node, by_descriptor, live_status

_FLOCK = struct.Struct("=hh4xqqi4x")  # type, whence, start, length, pid
_LAST_BYTE = 2**63 - 1
# The kernel cannot be asked to wait for a lock in a way that this daemon could cancel.
_POLL_SECONDS = 0.01


class _Wanted(NamedTuple):
    request: wire.Request
    handle: Handle
    owner: int
    kind: int
    description: bytes


class _Owner(NamedTuple):
    fd: int
    handle: Handle


class Locks:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._owners: dict[Node, dict[int, _Owner]] = {}
        self._waiting: dict[int, _Wanted] = {}  # by request, oldest first
        self._signalled: set[int] = set()

    def getlk(self, request: wire.Request) -> bytes:
        wanted = self._parse(request)
        found = fcntl.fcntl(self._descriptor(wanted), fcntl.F_OFD_GETLK, wanted.description)
        kind, _, start, length, _ = _FLOCK.unpack(found)
        return wire.LOCK_OUT.pack(start, start + length - 1 if length else _LAST_BYTE, kind)

    def setlk(self, request: wire.Request) -> wire.Reply:
        wanted = self._parse(request)
        node = wanted.handle.node
        if wanted.kind == fcntl.F_UNLCK:
            self._host.writeback.flush(node)
            if wanted.owner in self._owners.get(node, ()):
                fcntl.fcntl(self._descriptor(wanted), fcntl.F_OFD_SETLK, wanted.description)
                self._retry_waiting()
            return b""
        is_flock = wire.LOCK_IN.unpack_from(request.body)[-1] & wire.LOCK_IS_FLOCK

        def lock() -> None:
            try:
                self._acquire(wanted)
            except BlockingIOError:
                if request.opcode != wire.Opcode.SETLKW:
                    raise
                if is_flock:  # or two holders of a shared lock who both upgrade would deadlock
                    self.drop_owner(node, wanted.owner)
                self._wait(wanted)

        call = self._host.holds.watched(request, "lock", node, handle=wanted.handle.number)
        return self._host.holds.gate(call, lock)

    def interrupt(self, unique: int) -> None:
        """End a wait for a lock, as any signal does."""
        wanted = self._waiting.pop(unique, None)
        if wanted is not None:
            self._host.channel.fail(wanted.request, errno.EINTR)
        elif any(held.call.request.unique == unique for held in self._host.holds.held.values()):
            self._signalled.add(unique)  # the kernel will not say it again when the hold is over

    def drop_owner(self, node: Node, owner: int) -> None:
        if node in self._owners:
            self._drop(node, lambda number, _: number == owner)

    def drop_handle(self, handle: Handle) -> None:
        if handle.node in self._owners:
            self._drop(handle.node, lambda _, owner: owner.handle is handle)

    def drop_all(self) -> None:
        for node in list(self._owners):
            self._drop(node, lambda *_: True)

    def _parse(self, request: wire.Request) -> _Wanted:
        handle, owner, first, last, kind, _ = wire.LOCK_IN.unpack_from(request.body)
        length = 0 if last >= _LAST_BYTE else last - first + 1
        description = _FLOCK.pack(kind, os.SEEK_SET, first, length, 0)
        return _Wanted(request, self._host.handles[handle], owner, kind, description)

    def _descriptor(self, wanted: _Wanted) -> int:
        node = wanted.handle.node
        owners = self._owners.setdefault(node, {})
        if wanted.owner not in owners:
            owners[wanted.owner] = _Owner(os.open(by_descriptor(node.fd), os.O_RDWR), wanted.handle)
        return owners[wanted.owner].fd

    def _acquire(self, wanted: _Wanted) -> None:
        """Take the lock and see to the reply, or raise BlockingIOError."""
        host, node = self._host, wanted.handle.node
        if wanted.handle.dead:
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        live_status(node.fd)
        host.writeback.flush(node)
        fcntl.fcntl(self._descriptor(wanted), fcntl.F_OFD_SETLK, wanted.description)
        # Whoever holds a lock must see what the last holder wrote.
        host.caches.revalidate(node)
        host.caches.drop_pages(node, then=lambda: host.channel.reply(wanted.request, b""))

    def _wait(self, wanted: _Wanted) -> None:
        if wanted.request.unique in self._signalled:
            self._signalled.remove(wanted.request.unique)
            raise wire.error(errno.EINTR)
        self._waiting[wanted.request.unique] = wanted
        self._host.timers.ensure(_POLL_SECONDS, self._retry_waiting)

    def _retry_waiting(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for wanted in waiting.values():
            try:
                self._acquire(wanted)
            except BlockingIOError:
                self._wait(wanted)
            except OSError as failure:
                self._host.channel.fail(wanted.request, failure.errno or errno.ENOLCK)

    def _drop(self, node: Node, selects: Callable[[int, _Owner], bool]) -> None:
        owners = self._owners[node]
        for number in [number for number, owner in owners.items() if selects(number, owner)]:
            os.close(owners.pop(number).fd)
        if not owners:
            del self._owners[node]
