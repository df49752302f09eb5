"""What /proc says about a thread that is waiting for this filesystem.

On Linux 6, a thread that closes files inside execve has lost its program, and holds a lock that
/proc/TID/stat and /proc/TID/syscall need. Reading either on behalf of that close would deadlock;
/proc/TID/status is safe. Linux 7.3 flushes the files sooner, with its program and no such lock.
"""

from __future__ import annotations

import os
import re
import signal
import struct
import time

_NAMES = {
    "x86_64": {
        0: "read",
        2: "open",
        4: "stat",
        5: "fstat",
        6: "stat",
        17: "pread",
        19: "readv",
        40: "splice",
        59: "execve",
        77: "ftruncate",
        91: "fchmod",
        93: "fchmod",
        257: "openat",
        262: "fstatat",
        275: "splice",
        280: "utimensat",
        295: "preadv",
        322: "execve",
        326: "splice",
        327: "preadv",
        332: "statx",
    },
    "aarch64": {
        46: "ftruncate",
        52: "fchmod",
        55: "fchmod",
        56: "openat",
        63: "read",
        65: "readv",
        67: "pread",
        69: "preadv",
        71: "splice",
        76: "splice",
        79: "fstatat",
        80: "fstat",
        88: "utimensat",
        221: "execve",
        281: "execve",
        285: "splice",
        286: "preadv",
        291: "statx",
    },
}.get(os.uname().machine, {})  # near relatives share a name: "splice" is also sendfile's

READS = ("read", "pread", "readv", "preadv")
OPENS = ("open", "openat")
STATS = ("stat", "fstat", "fstatat", "statx")

_AT_FDCWD = -100
_IOVEC = struct.Struct("=8xQ")
_HARMLESS_BY_DEFAULT = sum(
    1 << (signal.Signals[f"SIG{name}"] - 1)
    for name in ("CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "WINCH")
)


def _read(tid: int, name: str, size: int = 8192, offset: int = 0) -> bytes:
    """Return part of a file of /proc/TID, or nothing if the thread is gone or hidden."""
    try:
        fd = os.open(f"/proc/{tid}/{name}", os.O_RDONLY)
        try:
            return os.pread(fd, size, offset)
        finally:
            os.close(fd)
    except (OSError, OverflowError):
        return b""


def _field(text: bytes, name: bytes) -> bytes:
    return (b"\n" + text).partition(b"\n" + name + b":")[2].partition(b"\n")[0].strip()


def command(tid: int) -> str:
    """Return the name of the thread's process."""
    leader = int(_field(_read(tid, "status"), b"Tgid") or tid)
    return os.fsdecode(_read(leader, "comm").removesuffix(b"\n"))


def job(tid: int) -> bytes:
    """Return the id of the Slurm job that the thread or its slurmstepd serves, if that shows."""
    found = re.search(rb"/job_(\d+)/", _read(tid, "cgroup"))
    if not found and command(tid) == "slurmstepd":
        found = re.match(rb"slurmstepd: \[(\d+)", _read(tid, "cmdline"))
    return found[1] if found else b""


def has_program(tid: int) -> bool:
    """Tell whether the thread has code mapped, which it loses in exit and in execve."""
    status = _read(tid, "status")
    return any(_field(status, name) not in (b"", b"0 kB") for name in (b"VmExe", b"VmLib"))


def closes_in_passing(tid: int) -> bool:
    """Tell whether a close is part of the thread's exit or execve, which ignore its result."""
    return not has_program(tid) or SystemCall(tid).name == "execve"


def is_doomed(tid: int) -> bool:
    """Tell whether a signal is pending that will kill the thread as soon as its call returns."""
    status = _read(tid, "status")
    if not status:
        return True
    own, shared, blocked, ignored, caught = (
        int(_field(status, name), 16)
        for name in (b"SigPnd", b"ShdPnd", b"SigBlk", b"SigIgn", b"SigCgt")
    )
    return bool((own | shared) & ~(blocked | ignored | caught | _HARMLESS_BY_DEFAULT))


class SystemCall:
    """The system call that a thread is blocked in. Its `name` is empty if it is of no interest."""

    def __init__(self, tid: int) -> None:
        self._tid = tid
        deadline = time.monotonic() + 2
        # A request can get here before its sender has gone to sleep.
        while (line := _read(tid, "syscall")) == b"running\n" and time.monotonic() < deadline:
            time.sleep(0.00005)
        self.line = line  # the number, the arguments and the place in the program
        fields = line.split()
        self.name = _NAMES.get(int(fields[0]), "") if len(fields) > 6 else ""
        self._arguments = [int(field, 16) for field in fields[1:7]]

    def takes_descriptor(self) -> bool:
        """Tell whether a stat, truncate, chmod or utime names its file by descriptor."""
        if self.name in ("fstatat", "statx", "utimensat"):
            return not self._text(self._arguments[1])
        return self.name in ("fstat", "ftruncate", "fchmod")

    def path(self) -> str:
        """Return the file that a stat or an open asks for, without resolving symbolic links."""
        if self.name in ("stat", "open"):
            start, path = _AT_FDCWD, self._text(self._arguments[0])
        else:
            start = struct.unpack("=i", struct.pack("=I", self._arguments[0] & 0xFFFFFFFF))[0]
            path = "" if self.name == "fstat" else self._text(self._arguments[1])
        link = "cwd" if start == _AT_FDCWD else f"fd/{start}"
        try:
            base = "/" if path.startswith("/") else os.readlink(f"/proc/{self._tid}/{link}")
        except OSError:
            return ""
        return os.path.normpath(os.path.join(base, path))

    def open_flags(self) -> int:
        return self._arguments[1 if self.name == "open" else 2]

    def extent(self) -> tuple[int, int]:
        """Return the offset and the size that a read asks for."""
        fd, address, size, offset = self._arguments[:4]
        if self.name in ("readv", "preadv"):
            vectors = _read(self._tid, "mem", size * _IOVEC.size, address)
            size = sum(length for (length,) in _IOVEC.iter_unpack(vectors))
        if self.name in ("read", "readv") or offset >> 63:
            offset = int(_field(_read(self._tid, f"fdinfo/{fd & 0xFFFFFFFF}"), b"pos") or 0)
        return offset, size

    def _text(self, address: int) -> str:
        return os.fsdecode(_read(self._tid, "mem", 4096, address).partition(b"\0")[0])
