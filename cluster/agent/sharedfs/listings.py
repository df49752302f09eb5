"""Reading directories."""

from __future__ import annotations

import os
import stat

from . import wire
from .host import Host
from .inodes import Node


class Listings:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._snapshots: dict[int, list[bytes]] = {}  # by handle

    def opendir(self, request: wire.Request) -> bytes:
        self._host.caches.revalidate(self._host.inodes.by_id[request.node])
        return wire.OPEN_OUT.pack(next(self._host.handle_numbers), 0)

    def readdir(self, request: wire.Request) -> wire.Reply:
        node = self._host.inodes.by_id[request.node]
        handle, offset, size = wire.READ_IN.unpack_from(request.body)

        def read() -> bytes:
            if offset == 0 or handle not in self._snapshots:
                self._snapshots[handle] = self._list(node)
            page = bytearray()
            entries = self._snapshots[handle]
            for index in range(offset, len(entries)):
                if len(page) + len(entries[index]) > size:
                    break
                page += entries[index]
            return bytes(page)

        call = self._host.holds.watched(request, "listdir", node) if offset == 0 else None
        return self._host.holds.gate(call, read)

    def fsyncdir(self, request: wire.Request) -> wire.Reply:
        call = self._host.holds.watched(request, "fsync", self._host.inodes.by_id[request.node])
        return self._host.holds.gate(call, lambda: b"")

    def releasedir(self, request: wire.Request) -> bytes:
        self._snapshots.pop(wire.NUMBER.unpack_from(request.body)[0], None)
        return b""

    def _list(self, node: Node) -> list[bytes]:
        node.missing = None
        for child in self._host.stale.listed(node):
            child.expires = 0
            self._host.channel.forget_attributes(child.id)
        parent = node.places[0][0] if node.places else node
        found = [(node.inode, stat.S_IFDIR, b"."), (parent.inode, stat.S_IFDIR, b"..")]
        fd = os.open(".", os.O_RDONLY, dir_fd=self._host.inodes.directory(node))
        try:
            with os.scandir(fd) as entries:
                found += [(each.inode(), _kind(each), os.fsencode(each.name)) for each in entries]
        finally:
            os.close(fd)
        return [
            wire.directory_entry(inode, position, kind, name)
            for position, (inode, kind, name) in enumerate(found, start=1)
        ]


def _kind(entry: os.DirEntry[str]) -> int:
    if entry.is_symlink():
        return stat.S_IFLNK
    if entry.is_file():
        return stat.S_IFREG
    return stat.S_IFDIR if entry.is_dir() else 0  # unknown: the reader will stat it
