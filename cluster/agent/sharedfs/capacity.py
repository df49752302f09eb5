"""The bound on what all hosts together may store."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import mmap
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from slurmfault._protocol.paths import BACKED_SOFTWARE

from . import wire

MAX_FILES = 1_000_000
BLOCK = 4096
_MAX_HOSTS = 4096


@contextlib.contextmanager
def exclusively(fd: int) -> Iterator[None]:
    """Keep the other hosts' daemons away from a file that they share."""
    fcntl.flock(fd, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)


class Freed(NamedTuple):
    size: int
    files: int = 0


def cost(status: os.stat_result) -> int:
    """Return the bytes that an inode counts for. The holes in a sparse file count too."""
    return BLOCK if stat.S_ISDIR(status.st_mode) else status.st_size


class Capacity:
    """Bytes and files in use, as a table that every host maps into memory.

    The table holds the number of hosts, then a (bytes, files) pair for each. A host changes only
    its own pair, so that needs no lock. A pair may be negative; only the sums mean anything.
    """

    def __init__(self, backing: str, state: str, host: str, limit: int) -> None:
        self._backing = backing
        self._limit = limit
        os.makedirs(state, mode=0o755, exist_ok=True)
        self._fd = os.open(os.path.join(state, "usage.v1"), os.O_RDWR | os.O_CREAT, 0o600)
        size = 8 * (1 + 2 * _MAX_HOSTS)
        with exclusively(self._fd), open(os.path.join(state, "hosts.v1"), "a+") as roster:
            os.ftruncate(self._fd, size)
            self._table = memoryview(mmap.mmap(self._fd, size)).cast("q")
            roster.seek(0)
            hosts = roster.read().splitlines()
            is_first = not hosts
            if host not in hosts:
                hosts.append(host)
                print(host, file=roster)
            self._table[0] = len(hosts)
            self._mine = 1 + 2 * hosts.index(host)
        if is_first:
            self.recount()

    def require_bytes(self, size: int) -> None:
        if self._total(0) + size > self._limit:
            raise wire.error(errno.ENOSPC)

    def require_file(self) -> None:
        if self._total(1) >= MAX_FILES:
            raise wire.error(errno.ENOSPC)

    def add(self, size: int, files: int = 0) -> None:
        self._table[self._mine] += size
        self._table[self._mine + 1] += files

    def unlinked(self, status: os.stat_result) -> Freed:
        """Account for the removal of one name of the inode that had this status before."""
        if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
            return Freed(0)
        self.add(-cost(status), -1)
        return Freed(0 if stat.S_ISLNK(status.st_mode) else cost(status), files=1)

    def recount(self) -> None:
        """Make the totals agree with the backing directory."""
        with exclusively(self._fd):
            costs = {status.st_ino: cost(status) for status in _walk(self._backing)}
            self.add(sum(costs.values()) - self._total(0), len(costs) - self._total(1))

    def statfs(self, request: wire.Request) -> bytes:
        blocks = self._limit // BLOCK
        free = min(blocks, max(0, self._limit - self._total(0)) // BLOCK)
        free_files = min(MAX_FILES, max(0, MAX_FILES - self._total(1)))
        return wire.STATFS_OUT.pack(blocks, free, free, MAX_FILES, free_files, BLOCK, 255, BLOCK)

    def _total(self, column: int) -> int:
        return sum(self._table[1 + column : 1 + 2 * self._table[0] : 2])


def _walk(top: str) -> Iterator[os.stat_result]:
    directories = [top]  # os.walk recurses, and a job may have made a very deep tree
    while directories:
        with contextlib.suppress(OSError), os.scandir(directories.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):  # removed meanwhile
                    yield entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False) and entry.path != BACKED_SOFTWARE:
                    directories.append(entry.path)
