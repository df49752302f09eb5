"""Passing the kernel's requests to the operations."""

from __future__ import annotations

import errno
import select
import time
from collections.abc import Callable
from functools import partial

from . import wire
from .attributes import Attributes
from .files import Files
from .host import Host
from .listings import Listings
from .locks import Locks
from .names import Names
from .wire import Opcode

_LINGER_SECONDS = 0.0001
_MOST_SKIPS = 256
# What a host does without its file server. Nobody hears of their failure.
_LOCAL = (Opcode.INTERRUPT, Opcode.FORGET, Opcode.BATCH_FORGET, Opcode.RELEASE, Opcode.RELEASEDIR)


class _Linger:
    """Stays awake for a moment after a request, in case another follows.

    Waking an idle core costs more than most requests do. On a busy machine the caller may need
    this very core, so each wait in vain doubles the number of requests until the next try.
    """

    def __init__(self, channel: wire.Channel) -> None:
        self._poll = select.poll()
        self._poll.register(channel, select.POLLIN)
        self._penalty = 0
        self._skips = 0

    def __call__(self) -> None:
        if self._skips:
            self._skips -= 1
            return
        if self._poll.poll(0):
            return
        deadline = time.monotonic() + _LINGER_SECONDS
        while time.monotonic() < deadline:
            if self._poll.poll(0):
                self._penalty //= 4
                return
        self._skips = self._penalty
        self._penalty = min(2 * self._penalty + 1, _MOST_SKIPS)


class Server:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._locks = locks = Locks(host)
        self.files = files = Files(host, locks)
        attributes, listings, names = Attributes(host), Listings(host), Names(host)
        # The rest get ENOSYS. NFSv3 has no extended attributes, fallocate or O_TMPFILE either.
        self._operations: dict[int, Callable[[wire.Request], wire.Reply]] = {
            Opcode.INIT: host.channel.negotiate,
            Opcode.INTERRUPT: self._interrupt,
            Opcode.STATFS: host.capacity.statfs,
            Opcode.GETATTR: attributes.getattr,
            Opcode.SETATTR: attributes.setattr,
            Opcode.LOOKUP: names.lookup,
            Opcode.FORGET: names.forget,
            Opcode.BATCH_FORGET: names.batch_forget,
            Opcode.READLINK: names.readlink,
            Opcode.SYMLINK: names.symlink,
            Opcode.MKNOD: names.mknod,
            Opcode.MKDIR: names.mkdir,
            Opcode.UNLINK: names.unlink,
            Opcode.RMDIR: names.rmdir,
            Opcode.RENAME: names.rename,
            Opcode.RENAME2: names.rename,
            Opcode.LINK: names.link,
            Opcode.OPENDIR: listings.opendir,
            Opcode.READDIR: listings.readdir,
            Opcode.FSYNCDIR: listings.fsyncdir,
            Opcode.RELEASEDIR: listings.releasedir,
            Opcode.OPEN: files.open,
            Opcode.CREATE: files.create,
            Opcode.READ: files.read,
            Opcode.WRITE: files.write,
            Opcode.FLUSH: files.flush,
            Opcode.FSYNC: files.fsync,
            Opcode.RELEASE: files.release,
            Opcode.GETLK: locks.getlk,
            Opcode.SETLK: locks.setlk,
            Opcode.SETLKW: locks.setlk,
        }

    def run(self) -> None:
        """Serve until the filesystem is unmounted."""
        channel, lock = self._host.channel, self._host.lock
        linger = _Linger(channel)
        while (request := channel.receive()) is not None:
            operation = self._operations.get(request.opcode)
            if operation is None:
                channel.fail(request, errno.ENOSYS)
            elif self._host.is_lost and request.opcode not in _LOCAL:
                self._host.refused += 1
                channel.fail(request, errno.ESTALE)
            else:
                with lock:
                    self._host.holds.complete(request, partial(operation, request))
            linger()

    def _interrupt(self, request: wire.Request) -> None:
        (unique,) = wire.NUMBER.unpack_from(request.body)
        self._host.holds.interrupt(unique)
        self._locks.interrupt(unique)
