"""The inodes that this host's kernel knows, and how to reach each in the backing directory.

An open file or a recently used directory is pinned by a descriptor, so it is followed across
renames and is stale once its link count is 0. Anything else is reached by name and checked by
inode number, and costs no descriptor. If that check fails, the answer is ESTALE, on which the
kernel looks the path up afresh.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import stat
import time
from collections import OrderedDict
from collections.abc import Iterator
from typing import ClassVar

from . import wire
from .records import Log

_MAX_PINNED_DIRECTORIES = 2048
_MAX_PLACES = 8


class Node:
    """One inode, with what this host has cached about it."""

    #: How long attributes and names are cached. With 0, writes are not held back either.
    cache_seconds: ClassVar[float]

    __slots__ = (
        "attributes",
        "changed",
        "expires",
        "fd",
        "handles",
        "id",
        "inode",
        "kind",
        "log",
        "lookups",
        "missing",
        "places",
        "silly",
        "size",
        "tail",
        "unended",
        "unflushed_end",
        "version",
    )

    def __init__(self, number: int, status: os.stat_result) -> None:
        self.id = number
        self.inode = status.st_ino
        self.kind = stat.S_IFMT(status.st_mode)
        self.lookups = 0  # the kernel's references
        self.places: tuple[Place, ...] = ()  # its hard links, the latest used first
        self.fd = -1
        self.handles = 0
        self.attributes = b""
        self.size = 0
        self.version = (0, 0)  # the stored size and change time, when the attributes were cached
        self.expires = 0.0
        self.changed = False  # by this host, since the attributes were cached
        self.unflushed_end = 0
        self.missing: dict[bytes, float] | None = None  # cached "no such file", with its expiry
        self.silly: Place | None = None  # its .nfs name, if unlinked while open
        self.log: Log | None = None  # if tagged as a log
        self.tail = b""  # the last bytes written, for watches that look for text
        self.unended = b""  # the line that is being written, for those that look for a line

    def remember(self, status: os.stat_result) -> None:
        self.attributes = wire.attributes(status)
        self.size = max(status.st_size, self.unflushed_end)
        self.version = (status.st_size, status.st_ctime_ns)
        self.expires = time.monotonic() + Node.cache_seconds
        self.changed = False

    def expire(self) -> None:
        self.expires = min(self.expires, time.monotonic())
        self.missing = None


Place = tuple[Node, bytes]  # a directory and a name in it


def status_at(directory: int, name: bytes) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=directory, follow_symlinks=False)
    except FileNotFoundError:
        return None


def live_status(fd: int) -> os.stat_result:
    status = os.fstat(fd)
    if not status.st_nlink:
        raise wire.error(errno.ESTALE)
    return status


class Inodes:
    def __init__(self, backing: str, mountpoint: str) -> None:
        self._mountpoint = os.fsencode(mountpoint)
        fd = os.open(backing, os.O_PATH | os.O_DIRECTORY)
        root = Node(wire.ROOT, os.fstat(fd))
        root.fd = fd
        self.by_id = {root.id: root}
        self._by_inode = {root.inode: root}
        self.named: dict[Place, Node] = {}  # the names that the kernel has cached
        self._ids = itertools.count(root.id + 1)
        self._pinned: OrderedDict[Node, None] = OrderedDict()

    def path(self, subject: Node | Place) -> str:
        """Return the absolute path as a job sees it."""
        node, names = (subject, []) if isinstance(subject, Node) else (subject[0], [subject[1]])
        while node.places:
            node, name = node.places[0]
            names.append(name)
        return os.fsdecode(b"/".join([self._mountpoint, *reversed(names)]))

    def adopt(self, place: Place, status: os.stat_result, *, is_new: bool = False) -> Node:
        """Return the node for what was just found or made at `place`, for the kernel to keep."""
        node = None if is_new else self.known(place, status)
        if node is None:
            node = Node(next(self._ids), status)
            node.places = (place,)
            self._by_inode[node.inode] = node
        elif node.places[:1] != (place,):
            self.add_place(node, place)
        self.by_id[node.id] = node
        self.named[node.places[0]] = node
        node.lookups += 1
        node.remember(status)
        return node

    def known(self, place: Place, status: os.stat_result) -> Node | None:
        """Return the node that stands for what is at `place`, if there is one."""
        node = self._by_inode.get(status.st_ino)
        if node is None or node.kind != stat.S_IFMT(status.st_mode):
            return None
        # The number of an inode that is not pinned may have passed to another file.
        if node.fd >= 0 or place in node.places or any(self.is_at(node, p) for p in node.places):
            return node
        return None

    def add_place(self, node: Node, place: Place, *, instead_of: Place | None = None) -> None:
        if node.kind != stat.S_IFDIR:
            others = (other for other in node.places if other not in (place, instead_of))
            node.places = (place, *others)[:_MAX_PLACES]
            return
        ancestor = place[0]
        while ancestor is not node and ancestor.places:
            ancestor = ancestor.places[0][0]
        if ancestor is node:  # another host turned the tree inside out
            raise wire.error(errno.ESTALE)
        node.places = (place,)

    def forget(self, number: int, lookups: int) -> None:
        node = self.by_id.get(number)
        if node is None or number == wire.ROOT:
            return
        node.lookups -= lookups
        if node.lookups <= 0:
            del self.by_id[number]
            for place in node.places:
                if self.named.get(place) is node:  # this can come after the name has been reused
                    del self.named[place]
            if self._by_inode.get(node.inode) is node:
                del self._by_inode[node.inode]
            self.unpin(node)

    def is_at(self, node: Node, place: Place) -> bool:
        try:
            status = status_at(self.directory(place[0]), place[1])
        except OSError:
            return False
        return status is not None and status.st_ino == node.inode

    def status(self, node: Node) -> os.stat_result:
        """Return the backing inode's status now, or fail with ESTALE."""
        if node.fd >= 0:
            return live_status(node.fd)
        with self.reach(node) as fd:
            return os.fstat(fd)

    def directory(self, node: Node) -> int:
        """Return a descriptor of a directory, good until the end of this request."""
        if node.fd < 0:
            unpinned = [node]
            while (parent := unpinned[-1].places[0][0]).fd < 0:
                unpinned.append(parent)
            for directory in reversed(unpinned):
                directory.fd = self.open(directory, os.O_PATH)
                self._pinned[directory] = None
                if len(self._pinned) > _MAX_PINNED_DIRECTORIES:
                    self.unpin(next(iter(self._pinned)))
        elif node.places:
            self._pinned.move_to_end(node)
        live_status(node.fd)
        return node.fd

    def unpin(self, node: Node) -> None:
        if node in self._pinned:
            del self._pinned[node]
            os.close(node.fd)
            node.fd = -1

    @contextlib.contextmanager
    def reach(self, node: Node) -> Iterator[int]:
        """Lend a descriptor of any kind of inode, perhaps an O_PATH one."""
        if node.fd >= 0:
            live_status(node.fd)
            yield node.fd
            return
        fd = self.open(node, os.O_PATH)
        try:
            yield fd
        finally:
            os.close(fd)

    def open(self, node: Node, flags: int) -> int:
        """Open an inode by one of its names, never through a symbolic link."""
        for parent, name in node.places:
            try:
                fd = os.open(name, flags | os.O_NOFOLLOW, dir_fd=self.directory(parent))
            except OSError as failure:
                if failure.errno in _GONE:
                    continue
                raise
            status = os.fstat(fd)
            if status.st_ino == node.inode and stat.S_IFMT(status.st_mode) == node.kind:
                return fd
            os.close(fd)
        raise wire.error(errno.ESTALE)


_GONE = (errno.ENOENT, errno.ESTALE, errno.ELOOP, errno.EISDIR, errno.ENXIO)


def by_descriptor(fd: int) -> str:
    """Return a path to the very inode that `fd` refers to, for calls that refuse O_PATH."""
    return f"/proc/self/fd/{fd}"
