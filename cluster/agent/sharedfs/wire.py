"""The wire format of /dev/fuse, as in the kernel's include/uapi/linux/fuse.h.

This is not pyfuse3 because pyfuse3 has no lock operations, so locks would hold within one host
only, and does not pass interrupts on, so SIGKILL could not end a hung call. The bindings that do
have locks address files by path, whereas a stale handle is a fact about an inode.
"""

from __future__ import annotations

import contextlib
import enum
import errno
import os
import sys
from collections.abc import Callable
from struct import Struct
from typing import Optional, Union

from . import linux

ROOT = 1
MAX_WRITE = 1 << 20


class Opcode(enum.IntEnum):
    LOOKUP = 1
    FORGET = 2
    GETATTR = 3
    SETATTR = 4
    READLINK = 5
    SYMLINK = 6
    MKNOD = 8
    MKDIR = 9
    UNLINK = 10
    RMDIR = 11
    RENAME = 12
    LINK = 13
    OPEN = 14
    READ = 15
    WRITE = 16
    STATFS = 17
    RELEASE = 18
    FSYNC = 20
    FLUSH = 25
    INIT = 26
    OPENDIR = 27
    READDIR = 28
    RELEASEDIR = 29
    FSYNCDIR = 30
    GETLK = 31
    SETLK = 32
    SETLKW = 33
    CREATE = 35
    INTERRUPT = 36
    BATCH_FORGET = 42
    RENAME2 = 45


# Requests. Fields that nothing here reads are padding.
NUMBER = Struct("=Q")  # forget, interrupt, link, rename, release, fsync: the first field
BATCH_FORGET_IN = Struct("=I4x")  # count
FORGET_ONE = Struct("=QQ")  # node, lookups
GETATTR_IN = Struct("=I4xQ")  # flags, handle
# valid, size, atime, mtime, atime's ns, mtime's ns, mode, uid, gid
SETATTR_IN = Struct("=I12xQ8xqq8xII4xI4xII4x")
MKNOD_IN = Struct("=II8x")  # mode, device
MKDIR_IN = Struct("=I4x")  # mode
RENAME2_IN = Struct("=QI4x")  # new directory, flags
OPEN_IN = Struct("=I4x")  # flags
CREATE_IN = Struct("=II8x")  # flags, mode
READ_IN = Struct("=QQI")  # handle, offset, size
WRITE_IN = Struct("=QQII8xI4x")  # handle, offset, size, write flags, open flags
FLUSH_IN = Struct("=Q8xQ")  # handle, lock owner
LOCK_IN = Struct("=QQQQI4xI4x")  # handle, owner, first byte, last byte, type, flags

# Replies.
OPEN_OUT = Struct("=QI4x")  # handle, flags
WRITE_OUT = Struct("=I4x")  # size
LOCK_OUT = Struct("=QQI4x")  # first byte, last byte, type
# blocks, free, available, files, free files, block size, longest name, fragment size
STATFS_OUT = Struct("=QQQQQIII28x")

GETATTR_HAS_HANDLE = 1
WRITE_FROM_PAGE_CACHE = 1
LOCK_IS_FLOCK = 1
OPEN_DIRECT_IO = 1
SET_MODE, SET_UID, SET_GID, SET_SIZE, SET_ATIME, SET_MTIME = (1 << bit for bit in range(6))

_IN_HEADER = Struct("=IIQQIII4x")
_OUT_HEADER = Struct("=IiQ")
_INIT_IN = Struct("=8xIII")
_INIT_OUT = Struct("=IIIIHHIIH2xI28x")
_ATTR = Struct("=QqqqIIIIIIIII4x")  # all but the inode number and the size
_ATTR_OUT = Struct("=QI4xQQ")
_ENTRY_OUT = Struct("=Q8xQQIIQQ")
_DIRENT = Struct("=QQII")
_INVALIDATE_INODE = Struct("=Qqq")
_INVALIDATE_ENTRY = Struct("=QI4x")
_NOTIFY_INODE, _NOTIFY_ENTRY = 2, 3
_NS = 10**9

_FEATURES = {
    "POSIX_LOCKS": 1 << 1,
    "ATOMIC_O_TRUNC": 1 << 3,
    "BIG_WRITES": 1 << 5,
    "FLOCK_LOCKS": 1 << 10,
    "AUTO_INVAL_DATA": 1 << 12,  # each read(2) checks the attributes, so cached pages expire too
    "PARALLEL_DIROPS": 1 << 18,
    "MAX_PAGES": 1 << 22,
    "INIT_EXT": 1 << 30,
    "DIRECT_IO_ALLOW_MMAP": 1 << 36,  # since Linux 6.6
}

Data = Union[bytes, bytearray, memoryview]
Reply = Optional[bytes]  # None: the reply is sent later, or none is due
Action = Callable[[], Reply]


class Request:
    """One call from the kernel. Its `body` is overwritten when the next one is received."""

    __slots__ = ("body", "gid", "node", "opcode", "pid", "uid", "unique")
    opcode: int
    unique: int
    node: int
    uid: int
    gid: int
    pid: int

    def __init__(self, buffer: memoryview) -> None:
        size, self.opcode, self.unique, self.node, self.uid, self.gid, self.pid = (
            _IN_HEADER.unpack_from(buffer)
        )
        self.body = buffer[_IN_HEADER.size : size]

    def names(self, offset: int = 0) -> list[bytes]:
        return bytes(self.body[offset:-1]).split(b"\0")


def error(number: int) -> OSError:
    """Return the exception with which an operation fails its request."""
    return OSError(number, os.strerror(number))


def attributes(status: os.stat_result) -> bytes:
    return _ATTR.pack(
        status.st_blocks,
        status.st_atime_ns // _NS,
        status.st_mtime_ns // _NS,
        status.st_ctime_ns // _NS,
        status.st_atime_ns % _NS,
        status.st_mtime_ns % _NS,
        status.st_ctime_ns % _NS,
        status.st_mode,
        status.st_nlink,
        status.st_uid,
        status.st_gid,
        status.st_rdev,
        4096,
    )


def attr_out(inode: int, size: int, rest: bytes, seconds: float) -> bytes:
    return _ATTR_OUT.pack(int(seconds), int(seconds % 1 * _NS), inode, size) + rest


def entry_out(
    node: int, inode: int, size: int, rest: bytes, name_seconds: float, attribute_seconds: float
) -> bytes:
    name, attribute = (divmod(int(s * 1e9), 10**9) for s in (name_seconds, attribute_seconds))
    return _ENTRY_OUT.pack(node, name[0], attribute[0], name[1], attribute[1], inode, size) + rest


def directory_entry(inode: int, next_offset: int, kind: int, name: bytes) -> bytes:
    return _DIRENT.pack(inode, next_offset, len(name), kind >> 12) + name + bytes(-len(name) % 8)


class Channel:
    """A mount's connection to the kernel. One thread receives; any thread may send."""

    def __init__(self, mountpoint: str) -> None:
        self.can_map_direct_files = False
        self._fd = os.open("/dev/fuse", os.O_RDWR)
        self._buffer = memoryview(bytearray(MAX_WRITE + 4096))
        options = "rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions"
        linux.mount("sharedfs", mountpoint, "fuse.sharedfs", f"fd={self._fd},{options}")

    def negotiate(self, request: Request) -> bytes:
        readahead, low, high = _INIT_IN.unpack_from(bytes(request.body).ljust(_INIT_IN.size, b"\0"))
        features = (high << 32 | low) & sum(_FEATURES.values())
        self.can_map_direct_files = bool(features & _FEATURES["DIRECT_IO_ALLOW_MMAP"])
        high, low = divmod(features, 1 << 32)
        # Releases are background requests. One that had to queue could be overtaken by an unlink,
        # which would then find the file still open.
        queue = 0xFFFF
        pages = MAX_WRITE // os.sysconf("SC_PAGE_SIZE")
        return _INIT_OUT.pack(7, 31, readahead, low, queue, queue, MAX_WRITE, 1, pages, high)

    def fileno(self) -> int:
        return self._fd

    def receive(self) -> Request | None:
        """Wait for the next request. Return None once the filesystem is unmounted."""
        while True:
            try:
                os.readv(self._fd, (self._buffer,))
            except OSError as failure:
                if failure.errno == errno.ENODEV:
                    return None
                if failure.errno != errno.ENOENT:  # the request was withdrawn
                    raise
            else:
                return Request(self._buffer)

    def reply(self, request: Request, payload: bytes) -> None:
        self._send(0, request.unique, payload)

    def fail(self, request: Request, number: int) -> None:
        self._send(-number, request.unique, b"")

    def complete(self, request: Request, action: Action) -> None:
        """Run `action`, and answer `request` with its result or its OSError."""
        try:
            payload = action()
        except OSError as failure:
            self.fail(request, failure.errno or errno.EIO)
        except Exception:  # a bug here must not leave the caller waiting for ever
            sys.excepthook(*sys.exc_info())
            self.fail(request, errno.EIO)
        else:
            if payload is not None:
                self.reply(request, payload)

    def forget_attributes(self, node: int) -> None:
        self._send(_NOTIFY_INODE, 0, _INVALIDATE_INODE.pack(node, -1, 0))

    def forget_pages(self, node: int) -> None:
        """Drop pages and attributes. This waits for reads, so the serving thread must not."""
        self._send(_NOTIFY_INODE, 0, _INVALIDATE_INODE.pack(node, 0, 0))

    def forget_name(self, directory: int, name: bytes) -> None:
        """Drop a name. This waits for calls in `directory`, so the serving thread must not."""
        with contextlib.suppress(NotADirectoryError):
            self._send(
                _NOTIFY_ENTRY, 0, _INVALIDATE_ENTRY.pack(directory, len(name)) + name + b"\0"
            )

    def _send(self, code: int, unique: int, payload: bytes) -> None:
        header = _OUT_HEADER.pack(_OUT_HEADER.size + len(payload), code, unique)
        try:
            os.writev(self._fd, (header, payload))
        except OSError as failure:
            if failure.errno not in (errno.ENOENT, errno.ENODEV):  # the kernel no longer cares
                raise
