"""Operations on open files."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time

from slurmfault._protocol.paths import SHARED_SOFTWARE

from . import callers, linux, wire
from .capacity import Freed, exclusively
from .host import Handle, Host
from .inodes import Node, Place, live_status, status_at
from .locks import Locks
from .names import enter
from .records import Log
from .watches import COMMIT, Call

# One descriptor serves all of this host's handles on a file. O_NONBLOCK, in case it became a FIFO.
_BACKING_FLAGS = os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW
_LONGEST_QUOTE = 32 << 10


def _is_coherent(node: Node) -> bool:
    """Tell whether other hosts must see each write at once, as for a log or without a cache."""
    return node.log is not None or not Node.cache_seconds


class Files:
    def __init__(self, host: Host, locks: Locks) -> None:
        self._host = host
        self._locks = locks

    def open(self, request: wire.Request) -> wire.Reply:
        host = self._host
        node = host.inodes.by_id[request.node]
        (flags,) = wire.OPEN_IN.unpack_from(request.body)
        number = next(host.handle_numbers)
        call = self._watched_open(request, node, number, flags, creating=False)
        if call is not None:
            host.inodes.status(node)  # if the name is outdated, report only the kernel's next try
        return host.holds.gate(call, lambda: self._open(node, number, flags))

    def create(self, request: wire.Request) -> wire.Reply:
        host = self._host
        flags, mode = wire.CREATE_IN.unpack_from(request.body)
        place = (host.inodes.by_id[request.node], request.names(wire.CREATE_IN.size)[0])
        number = next(host.handle_numbers)

        def create() -> bytes:
            directory = enter(host, place[0])
            host.capacity.require_file()
            linux.create_as(request.uid, request.gid)
            try:
                fd = os.open(
                    place[1], _BACKING_FLAGS | os.O_CREAT | os.O_EXCL, mode, dir_fd=directory
                )
            except FileExistsError:
                if flags & os.O_EXCL:
                    raise
                return self._open_existing(request, place, number, flags)
            host.capacity.add(0, 1)
            node = host.inodes.adopt(place, os.fstat(fd), is_new=True)
            node.fd = fd
            return host.caches.entry(node) + self._add_handle(node, number, flags)

        call = self._watched_open(request, place, number, flags, creating=True)
        return host.holds.gate(call, create)

    def read(self, request: wire.Request) -> wire.Reply:
        host = self._host
        number, offset, size = wire.READ_IN.unpack_from(request.body)
        handle = host.handles[number]
        node = handle.node
        call = host.holds.watched(request, "read", node, handle=number, offset=offset, size=size)
        if call is not None and call.system_call.name == "splice":
            call.is_retried = lambda _: True  # the kernel ignores a failed read-ahead
        elif call is not None and not (handle.direct and call.system_call.name in callers.READS):
            call = None  # a page fault, or a read that was reported when it asked for attributes
        return host.holds.gate(call, lambda: host.writeback.read(node, offset, size))

    def write(self, request: wire.Request) -> wire.Reply:
        host = self._host
        number, offset, size, write_flags, flags = wire.WRITE_IN.unpack_from(request.body)
        handle = host.handles[number]
        data: wire.Data = request.body[wire.WRITE_IN.size :]
        if write_flags & wire.WRITE_FROM_PAGE_CACHE:  # a shared mapping is being flushed
            if not handle.dead:
                host.writeback.write_through(handle.node, offset, data)
            return wire.WRITE_OUT.pack(size)
        appending = bool(flags & os.O_APPEND)
        if appending:
            offset = self._end(handle.node)
        growth = max(0, offset + size - handle.node.size)
        call, details = None, {"handle": number, "offset": offset, "size": size, "growth": growth}
        if not self._only_counts_lines(handle.node):
            call = host.holds.watched(request, "write", handle.node, **details)
        if (
            call
            and host.holds.watches.quotes
            and size <= _LONGEST_QUOTE
            and 0 not in (quote := bytes(data))
        ):
            call.details["text"] = quote.decode(errors="replace")
        if call and host.holds.lets_pass(call):
            call = None
        if call is None and appending and _is_coherent(handle.node):
            with exclusively(handle.node.fd):  # hosts that share the file must not lose lines
                return self._write(request, handle, self._end(handle.node), data)
        if call is None:
            return self._write(request, handle, offset, data)
        kept = bytes(data)

        def store_prefix(length: int) -> None:
            if not handle.dead:
                host.writeback.flush(handle.node)
                if length:
                    host.writeback.write_through(handle.node, offset, kept[:length])

        call.on_prefix = store_prefix
        return host.holds.gate(call, lambda: self._write(request, handle, offset, kept))

    def flush(self, request: wire.Request) -> wire.Reply:
        """Serve a close(2), of which a handle sees one for each duplicate of its descriptor."""
        host = self._host
        number, owner = wire.FLUSH_IN.unpack_from(request.body)
        handle = host.handles[number]
        call = None
        if handle.written:
            call = host.holds.watched(request, "close", handle.node, handle=number)
        if call is not None and callers.closes_in_passing(request.pid):
            # Nobody would see an error, and a hold could keep signals and tracers out.
            call = host.holds.watched(request, COMMIT, handle.node, handle=number)

        def close() -> bytes:
            handle.written = False
            try:
                return self._commit(handle)
            finally:
                self._locks.drop_owner(handle.node, owner)

        def fail() -> None:
            self._roll_back(handle)
            self._locks.drop_owner(handle.node, owner)

        if call is not None:
            call.on_failure = fail
        return host.holds.gate(call, close)

    def fsync(self, request: wire.Request) -> wire.Reply:
        handle = self._host.handles[wire.NUMBER.unpack_from(request.body)[0]]
        call = self._host.holds.watched(request, "fsync", handle.node, handle=handle.number)
        if call is not None:
            call.on_failure = lambda: self._roll_back(handle)
        return self._host.holds.gate(call, lambda: self._commit(handle, even_if_read_only=True))

    def release(self, request: wire.Request) -> bytes:
        handle = self._host.handles.pop(wire.NUMBER.unpack_from(request.body)[0])
        if handle.written:
            self._host.writeback.flush(handle.node)
        self._locks.drop_handle(handle)
        handle.node.handles -= 1
        self._close_if_unused(handle.node)
        return b""

    def crash(self) -> None:
        """Lose what a dying host loses. Its .nfs files stay behind, as they do on NFS."""
        for handle in self._host.handles.values():
            handle.dead, handle.written = True, False
            handle.node.silly = None
        self._host.writeback.discard_all()
        self._locks.drop_all()

    def _watched_open(
        self, request: wire.Request, subject: Node | Place, number: int, flags: int, creating: bool
    ) -> Call | None:
        call = self._host.holds.watched_open(request, subject, number, flags, creating)
        if call is not None:
            call.on_log = lambda path: self._tag(number, request.pid, path)
        return call

    def _open(self, node: Node, number: int, flags: int) -> bytes:
        host = self._host
        is_software = host.inodes.path(node).startswith(f"{SHARED_SOFTWARE}/")
        if is_software and flags & (os.O_ACCMODE | os.O_TRUNC):
            raise wire.error(errno.EROFS)
        if node.fd < 0:
            access = _BACKING_FLAGS & ~os.O_RDWR if is_software else _BACKING_FLAGS
            node.fd = host.inodes.open(node, access)
        try:
            if flags & os.O_TRUNC:
                host.holds.note_freed(node, Freed(host.writeback.truncate(node, node.fd, 0)))
            host.caches.revalidate(node)
            return self._add_handle(node, number, flags)
        finally:
            self._close_if_unused(node)

    def _open_existing(self, request: wire.Request, place: Place, number: int, flags: int) -> bytes:
        """Open a file that another host made while this one thought it missing."""
        host = self._host
        status = status_at(place[0].fd, place[1])
        # The kernel checks no permissions on a file that it believes it has created. In all but
        # the plain case, ESTALE makes it start again from the look-up.
        if (
            status is None
            or status.st_uid != request.uid
            or not stat.filemode(status.st_mode).startswith("-rw")
        ):
            raise wire.error(errno.ESTALE)
        node = host.inodes.adopt(place, status)
        try:
            opened = self._open(node, number, flags)
        except OSError:
            host.inodes.forget(node.id, 1)
            raise
        return host.caches.entry(node) + opened

    def _add_handle(self, node: Node, number: int, flags: int) -> bytes:
        host = self._host
        access = flags & os.O_ACCMODE
        # The page cache copies each write, and splits one that starts inside a page. So it is left
        # out where it is of no use, and where a watch is counting.
        direct = access == os.O_WRONLY or (
            access == os.O_RDWR
            and host.channel.can_map_direct_files
            and host.holds.watches.see_writes_to(host.inodes.path(node))
        )
        direct |= not Node.cache_seconds and host.channel.can_map_direct_files
        host.handles[number] = Handle(number, node, access != os.O_RDONLY, direct)
        node.handles += 1
        return wire.OPEN_OUT.pack(number, wire.OPEN_DIRECT_IO if direct else 0)

    def _close_if_unused(self, node: Node) -> None:
        if node.handles:
            return
        host = self._host
        host.writeback.forget(node)
        if node.log is not None:
            node.log.close()
            node.log = None
        if node.silly is not None:
            (parent, name), node.silly = node.silly, None
            with contextlib.suppress(OSError):  # another host removed it first
                status = live_status(node.fd)
                os.unlink(name, dir_fd=enter(host, parent))
                host.holds.note_freed(node, host.capacity.unlinked(status))
                host.caches.drop_name(parent, name)
        os.close(node.fd)
        node.fd = -1

    def _tag(self, number: int, opener: int, path: str) -> None:
        handle = self._host.handles.get(number)
        if handle is None:  # the open failed
            return
        node = handle.node
        node.log, node.tail = node.log or Log(), b""
        handle.record = node.log.add(path, opener)

    def _end(self, node: Node) -> int:
        """Return where an append goes: the end of the file, as far as this host knows."""
        if _is_coherent(node) or time.monotonic() >= node.expires:
            node.remember(live_status(node.fd))
        return node.size

    def _write(
        self, request: wire.Request, handle: Handle, offset: int, data: wire.Data
    ) -> wire.Reply:
        host, node = self._host, handle.node
        reply = wire.WRITE_OUT.pack(len(data))
        if handle.dead:
            return reply
        if _is_coherent(node):
            host.writeback.write_through(node, offset, data)
        else:
            host.writeback.admit(node, offset, len(data))
        if node.log is not None:
            handle.record = handle.record or node.log.record_for(request.pid)
            handle.record.append(data)
        handle.written = True
        if self._only_counts_lines(node):
            host.holds.notes.identify(request.pid)
            host.channel.reply(request, reply)
            host.holds.note_lines(request, node, handle.number, bytes(data).count(b"\n"))
            return None
        call = self._watched_text(request, handle, offset, data)
        if call is None:
            # The caller can be getting its next write ready while this one is copied.
            host.channel.reply(request, reply)
        if not _is_coherent(node):
            host.writeback.write_behind(node, offset, data)
        if call is None:
            return None
        host.writeback.flush(node)
        return host.holds.gate(call, lambda: reply, phase="after")

    def _only_counts_lines(self, node: Node) -> bool:
        """A job may print without pause, so it gets its reply before the line is noted."""
        holds = self._host.holds
        return node.log is not None and holds.watches.only_count_lines and not holds.is_due()

    def _watched_text(
        self, request: wire.Request, handle: Handle, offset: int, data: wire.Data
    ) -> Call | None:
        holds = self._host.holds
        if not holds.watches.for_text:
            return None
        call = holds.describe(
            request, "write", handle.node, handle=handle.number, offset=offset, size=len(data)
        )
        is_found = holds.watches.find(call, handle.node, data)
        return call if is_found and not holds.lets_pass(call, "after") else None

    def _commit(self, handle: Handle, even_if_read_only: bool = False) -> bytes:
        if (handle.writing or even_if_read_only) and not handle.dead:
            self._host.writeback.commit(handle.node)
        return b""

    def _roll_back(self, handle: Handle) -> None:
        handle.written = False
        if not handle.dead:
            self._host.writeback.roll_back(handle.node)
            self._host.channel.forget_attributes(handle.node.id)
            self._host.caches.drop_pages(handle.node)
