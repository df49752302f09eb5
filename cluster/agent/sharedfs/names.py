"""Operations on the names in a directory."""

from __future__ import annotations

import errno
import os
import stat
import time
from collections.abc import Callable

from . import callers, capacity, linux, wire
from .holds import on_failed_walk
from .host import Host
from .inodes import Node, Place, by_descriptor, status_at
from .watches import Call

_MAX_MISSING = 10_000


def enter(host: Host, parent: Node) -> int:
    """Return the descriptor of a directory that this host is about to change."""
    parent.changed, parent.missing = True, None
    return host.inodes.directory(parent)


class Names:
    def __init__(self, host: Host) -> None:
        self._host = host

    def lookup(self, request: wire.Request) -> wire.Reply:
        host = self._host
        place = self._place(request)
        if host.holds.retries:
            host.holds.check_lookup(request, place)
        if (known := host.inodes.named.get(place)) and self._is_kept(known):
            known.lookups += 1
            host.stale.note_attributes(request, known)
            return host.caches.entry(known)
        status = self._find(request, place)
        if status is not None:
            return host.caches.entry(host.inodes.adopt(place, status))
        if place in host.inodes.named:  # the kernel will drop the name, and ask once more
            del host.inodes.named[place]
            raise wire.error(errno.ENOENT)
        return host.holds.gate(
            self._watched_miss(request, place), lambda: self._miss(request, place)
        )

    def forget(self, request: wire.Request) -> None:
        self._host.inodes.forget(request.node, *wire.NUMBER.unpack_from(request.body))

    def batch_forget(self, request: wire.Request) -> None:
        for number, lookups in wire.FORGET_ONE.iter_unpack(
            request.body[wire.BATCH_FORGET_IN.size :]
        ):
            self._host.inodes.forget(number, lookups)

    def readlink(self, request: wire.Request) -> bytes:
        with self._host.inodes.reach(self._host.inodes.by_id[request.node]) as fd:
            return os.readlink(b"", dir_fd=fd)

    def mkdir(self, request: wire.Request) -> wire.Reply:
        (mode,) = wire.MKDIR_IN.unpack_from(request.body)
        place = self._place(request, wire.MKDIR_IN.size)

        def make(directory: int) -> None:
            self._host.capacity.require_bytes(capacity.BLOCK)
            os.mkdir(place[1], mode, dir_fd=directory)

        return self._host.holds.by_path(
            request, "mkdir", place, lambda: self._make(request, place, make)
        )

    def mknod(self, request: wire.Request) -> bytes:
        mode, device = wire.MKNOD_IN.unpack_from(request.body)
        place = self._place(request, wire.MKNOD_IN.size)
        return self._make(request, place, lambda fd: os.mknod(place[1], mode, device, dir_fd=fd))

    def symlink(self, request: wire.Request) -> wire.Reply:
        place = self._place(request)
        name, text = request.names()

        def make() -> bytes:
            return self._make(request, place, lambda fd: os.symlink(text, name, dir_fd=fd))

        return self._host.holds.by_path(request, "symlink", place, make)

    def link(self, request: wire.Request) -> wire.Reply:
        host = self._host
        node = host.inodes.by_id[wire.NUMBER.unpack_from(request.body)[0]]
        place = self._place(request, wire.NUMBER.size)

        def link() -> bytes:
            host.writeback.flush(node)
            with host.inodes.reach(node) as fd:
                os.link(by_descriptor(fd), place[1], dst_dir_fd=enter(host, place[0]))
                return host.caches.entry(host.inodes.adopt(place, os.fstat(fd)))

        return host.holds.by_path(
            request, "link", node.places[0], link, target=host.inodes.path(place)
        )

    def unlink(self, request: wire.Request) -> wire.Reply:
        place = self._place(request)

        def unlink() -> bytes:
            return self._remove(place, lambda fd: os.unlink(place[1], dir_fd=fd))

        return self._host.holds.by_path(request, "unlink", place, unlink)

    def rmdir(self, request: wire.Request) -> wire.Reply:
        place = self._place(request)

        def rmdir() -> bytes:
            return self._remove(place, lambda fd: os.rmdir(place[1], dir_fd=fd))

        return self._host.holds.by_path(request, "rmdir", place, rmdir)

    def rename(self, request: wire.Request) -> wire.Reply:
        host = self._host
        if request.opcode == wire.Opcode.RENAME2:
            new_parent, flags = wire.RENAME2_IN.unpack_from(request.body)
            old_name, new_name = request.names(wire.RENAME2_IN.size)
        else:
            new_parent, flags = wire.NUMBER.unpack_from(request.body)[0], 0
            old_name, new_name = request.names(wire.NUMBER.size)
        old = (host.inodes.by_id[request.node], old_name)
        new = (host.inodes.by_id[new_parent], new_name)
        return host.holds.by_path(
            request,
            "rename",
            old,
            lambda: self._rename(old, new, flags),
            target=host.inodes.path(new),
        )

    def _place(self, request: wire.Request, offset: int = 0) -> Place:
        return self._host.inodes.by_id[request.node], request.names(offset)[0]

    def _is_kept(self, node: Node) -> bool:
        is_known = node.id in self._host.inodes.by_id and node.kind != stat.S_IFDIR
        return is_known and not node.changed and self._host.stale.keeps(node, node.expires)

    def _find(self, request: wire.Request, place: Place) -> os.stat_result | None:
        """Look a name up, unless it was missing a moment ago.

        The daemon caches that, not the kernel, so that a listing or a local change can end it.
        """
        parent, name = place
        now = time.monotonic()
        expires = parent.missing.get(name, 0) if parent.missing else 0
        if expires and self._host.stale.keeps(place, expires):
            self._host.stale.note_missing(request, place, expires)
            return None
        if expires > now:
            return None
        status = status_at(self._host.inodes.directory(parent), name)
        if status is None:
            if parent.missing is None or len(parent.missing) >= _MAX_MISSING:
                parent.missing = {}
            parent.missing[name] = now + Node.cache_seconds
        return status

    def _miss(self, request: wire.Request, place: Place) -> bytes:
        status = self._find(request, place)
        if status is None:
            raise wire.error(errno.ENOENT)
        return self._host.caches.entry(self._host.inodes.adopt(place, status))

    def _watched_miss(self, request: wire.Request, place: Place) -> Call | None:
        """Notice a stat or an open of a missing file, which gets no further than its look-up."""
        host = self._host
        path = host.inodes.path(place)
        if not (host.holds.watches.see_misses_of(path) or request.pid in host.holds.retries):
            return None
        system_call = callers.SystemCall(request.pid)
        if system_call.name in callers.STATS and system_call.path() == path:
            call = host.holds.watched(request, "stat", place)
            if call is not None:
                call.is_retried = on_failed_walk
            return call
        if system_call.name in callers.OPENS:
            flags = system_call.open_flags()
            if not flags & os.O_CREAT and system_call.path() == path:
                return host.holds.watched_open(
                    request, place, next(host.handle_numbers), flags, False
                )
        return None

    def _make(self, request: wire.Request, place: Place, make: Callable[[int], None]) -> bytes:
        host = self._host
        directory = enter(host, place[0])
        host.capacity.require_file()
        linux.create_as(request.uid, request.gid)
        make(directory)
        status = os.stat(place[1], dir_fd=directory, follow_symlinks=False)
        host.capacity.add(capacity.cost(status), 1)
        return host.caches.entry(host.inodes.adopt(place, status, is_new=True))

    def _occupant(self, place: Place) -> tuple[os.stat_result | None, Node | None]:
        """Return what is at a name that is about to be removed, replaced or moved."""
        status = status_at(enter(self._host, place[0]), place[1])
        node = status and self._host.inodes.known(place, status)
        if node is None:
            return status, None
        if node.silly == place:
            raise wire.error(errno.EBUSY)
        node.changed = True
        return status, node

    def _remove(self, place: Place, remove: Callable[[int], None]) -> bytes:
        """Run `remove`, which takes a name away. A file that is open here gets a .nfs name."""
        status, node = self._occupant(place)
        directory = place[0].fd
        if status is not None and node is not None and node.handles and status.st_nlink == 1:
            silly = f".nfs{node.inode:016x}{node.id & 0xFFFFFFFF:08x}".encode()
            os.link(by_descriptor(node.fd), silly, dst_dir_fd=directory)
            try:
                remove(directory)
            except OSError:
                os.unlink(silly, dir_fd=directory)
                raise
            node.silly = (place[0], silly)
        else:
            remove(directory)
            if status is not None:
                self._host.holds.note_freed(place, self._host.capacity.unlinked(status))
        self._host.inodes.named.pop(place, None)
        return b""

    def _rename(self, old: Place, new: Place, flags: int) -> bytes:
        host = self._host
        if flags & ~(linux.RENAME_NOREPLACE | linux.RENAME_EXCHANGE):
            raise wire.error(errno.EINVAL)
        _, moved = self._occupant(old)
        _, displaced = self._occupant(new)
        if moved is not None:
            host.writeback.flush(moved)

        def rename(new_directory: int) -> None:
            linux.rename(old[0].fd, old[1], new_directory, new[1], flags)

        if flags:
            rename(new[0].fd)
        else:
            self._remove(new, rename)
        if not flags & linux.RENAME_EXCHANGE:
            host.inodes.named.pop(old, None)
        if moved is not None:
            host.inodes.named[new] = moved
            host.inodes.add_place(moved, new, instead_of=old)
        if displaced is not None and flags & linux.RENAME_EXCHANGE:
            host.inodes.named[old] = displaced
            host.inodes.add_place(displaced, old, instead_of=new)
        if moved is not None and (moved.handles or moved.kind == stat.S_IFDIR):
            host.caches.expose_to_watches()
        return b""
