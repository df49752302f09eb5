"""Write-behind: data that a host has accepted and the other hosts cannot see yet."""

from __future__ import annotations

import errno
import os
import time

from . import wire
from .capacity import Capacity
from .inodes import Node, live_status
from .timers import Timers

_FLUSH_SECONDS = 5.0
_FILE_LIMIT = 512 << 10
_HOST_LIMIT = 32 << 20


class _Run:
    """The consecutive bytes that one file has waiting."""

    __slots__ = ("data", "due", "offset")

    def __init__(self, offset: int) -> None:
        self.offset = offset
        self.data = bytearray()
        self.due = time.monotonic() + _FLUSH_SECONDS


class WriteBack:
    """Every change to the contents of an open file goes through here."""

    def __init__(self, capacity: Capacity, timers: Timers) -> None:
        self._capacity = capacity
        self._timers = timers
        self._runs: dict[Node, _Run] = {}  # oldest first
        self._waiting = 0
        self._errors: dict[Node, int] = {}  # of flushes that no caller was waiting for
        self._committed_sizes: dict[Node, int] = {}

    def write_through(self, node: Node, offset: int, data: wire.Data) -> None:
        self.admit(node, offset, len(data))
        self.flush(node)
        self._store(node, offset, data)

    def admit(self, node: Node, offset: int, length: int) -> None:
        """Fail if the file is stale or there is no room. Otherwise, expect these bytes."""
        size = max(live_status(node.fd).st_size, node.unflushed_end)
        end = offset + length
        if end > size:
            self._capacity.require_bytes(self._waiting + end - size)
        self._committed_sizes.setdefault(node, size)
        # A large hole is paid for at once, or a few small buffers could outgrow the capacity.
        if offset > size + _FILE_LIMIT:
            self.truncate(node, node.fd, offset)
        node.size = max(node.size, end)
        node.changed = True

    def write_behind(self, node: Node, offset: int, data: wire.Data) -> None:
        """Take bytes that were admitted. Only the next close or fsync can tell of a failure."""
        if len(data) >= _FILE_LIMIT:
            self.flush(node)
            self._store_quietly(node, offset, data)
            return
        run = self._runs.get(node)
        if run is None or not run.offset <= offset <= node.unflushed_end:
            self.flush(node)
            run = self._runs[node] = _Run(offset)
            self._timers.ensure(_FLUSH_SECONDS, self._flush_due)
        start, before = offset - run.offset, len(run.data)
        run.data[start : start + len(data)] = data
        self._waiting += len(run.data) - before
        node.unflushed_end = run.offset + len(run.data)
        if len(run.data) >= _FILE_LIMIT or self._waiting > _HOST_LIMIT:
            self.flush(node)

    def read(self, node: Node, offset: int, size: int) -> bytes:
        """Return the file's contents as this host sees them."""
        live_status(node.fd)
        stored = os.pread(node.fd, size, offset)
        run = self._runs.get(node)
        if run is None or offset >= node.unflushed_end:
            return stored
        end = min(offset + size, node.unflushed_end)
        merged = bytearray(stored.ljust(end - offset, b"\0"))
        start = max(offset, run.offset)
        if start < end:
            merged[start - offset : end - offset] = run.data[start - run.offset : end - run.offset]
        return bytes(merged)

    def truncate(self, node: Node, fd: int, size: int) -> int:
        """Return the bytes that this has freed."""
        self.flush(node)
        growth = size - live_status(fd).st_size
        if growth > 0:
            self._capacity.require_bytes(growth)
        os.ftruncate(fd, size)
        self._capacity.add(growth)
        if node in self._committed_sizes:
            self._committed_sizes[node] = min(size, self._committed_sizes[node])
        node.size, node.changed, node.tail = size, True, b""
        return max(0, -growth)

    def flush(self, node: Node) -> None:
        """Store what is waiting. A failure is kept for the next close or fsync to report."""
        run = self._take(node)
        if run is not None:
            self._store_quietly(node, run.offset, run.data)

    def commit(self, node: Node) -> None:
        """Do the work of close or fsync."""
        self.flush(node)
        self._committed_sizes.pop(node, None)
        if node in self._errors:
            raise wire.error(self._errors.pop(node))

    def roll_back(self, node: Node) -> None:
        """Lose what was added since the last commit, even if it has been stored meanwhile."""
        self._take(node)
        size = self._committed_sizes.pop(node, None)
        status = os.fstat(node.fd)
        if size is not None and status.st_nlink:
            node.size = min(size, status.st_size)
            if size < status.st_size:
                self.truncate(node, node.fd, size)

    def forget(self, node: Node) -> None:
        """Store what is waiting, for a file that this host no longer has open."""
        self.flush(node)
        self._committed_sizes.pop(node, None)
        self._errors.pop(node, None)

    def flush_all(self) -> None:
        for node in list(self._runs):
            self.flush(node)

    def discard_all(self) -> None:
        for node in list(self._runs):
            self._take(node)
        self._committed_sizes.clear()
        self._errors.clear()

    def _take(self, node: Node) -> _Run | None:
        run = self._runs.pop(node, None)
        if run is not None:
            self._waiting -= len(run.data)
            node.unflushed_end = 0
            node.changed = True
        return run

    def _store_quietly(self, node: Node, offset: int, data: wire.Data) -> None:
        try:
            self._store(node, offset, data)
        except OSError as failure:
            self._errors[node] = failure.errno or errno.EIO

    def _store(self, node: Node, offset: int, data: wire.Data) -> None:
        size = live_status(node.fd).st_size
        rest = memoryview(data)
        while rest:
            written = os.pwrite(node.fd, rest, offset)
            rest = rest[written:]
            offset += written
            if offset > size:
                self._capacity.add(offset - size)
                size = offset

    def _flush_due(self) -> None:
        now = time.monotonic()
        for node, run in list(self._runs.items()):
            if run.due > now:
                self._timers.ensure(run.due - now, self._flush_due)
                return
            self.flush(node)
