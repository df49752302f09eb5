"""Each kind of system call on a file, straight from the C library: Python would hide EINTR."""

import ctypes
import fcntl
import os

libc = ctypes.CDLL(None, use_errno=True)
buffer = ctypes.create_string_buffer(4096)


def with_descriptor(flags, call):
    def run(path):
        fd = os.open(path, flags)
        try:
            return call(fd)
        finally:
            libc.close(fd)

    return run


def open_and_close(path, flags):
    fd = libc.open(path, flags, 0o644)
    return fd if fd < 0 else libc.close(fd)


def write_and_close(path):
    fd = os.open(path, os.O_WRONLY)
    os.write(fd, b"data")
    return libc.close(fd)


# Each name starts with the op, and maps to what must be at the path first and to the call.
CALLS = {
    "open": ("file", lambda path: open_and_close(path, os.O_RDONLY)),
    "open-truncating": (
        "file",
        lambda path: open_and_close(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    ),
    "open-creating": (None, lambda path: open_and_close(path, os.O_WRONLY | os.O_CREAT)),
    "open-missing": (None, lambda path: open_and_close(path, os.O_RDONLY)),
    "read": ("file", with_descriptor(os.O_RDONLY, lambda fd: libc.read(fd, buffer, 4))),
    "write": ("file", with_descriptor(os.O_WRONLY, lambda fd: libc.write(fd, b"data", 4))),
    "close": ("file", write_and_close),
    "fsync": ("file", with_descriptor(os.O_WRONLY, libc.fsync)),
    "stat": ("file", lambda path: libc.statx(-100, path, 0, 0x7FF, buffer)),
    "stat-directory": ("directory", lambda path: libc.statx(-100, path, 0, 0x7FF, buffer)),
    "stat-missing": (None, lambda path: libc.statx(-100, path, 0, 0x7FF, buffer)),
    "stat-descriptor": (
        "file",
        with_descriptor(os.O_RDONLY, lambda fd: libc.statx(fd, b"", 0x1000, 0x7FF, buffer)),
    ),
    "rename": ("file", lambda path: libc.rename(path, path + b".new")),
    "unlink": ("file", libc.unlink),
    "mkdir": (None, lambda path: libc.mkdir(path, 0o755)),
    "rmdir": ("directory", libc.rmdir),
    "listdir": (
        "directory",
        with_descriptor(os.O_RDONLY, lambda fd: libc.getdents64(fd, buffer, len(buffer))),
    ),
    "truncate": ("file", lambda path: libc.truncate(path, ctypes.c_long(1))),
    "truncate-descriptor": (
        "file",
        with_descriptor(os.O_WRONLY, lambda fd: libc.ftruncate(fd, ctypes.c_long(1))),
    ),
    "utime": ("file", lambda path: libc.utimes(path, None)),
    "utime-descriptor": ("file", with_descriptor(os.O_WRONLY, lambda fd: libc.futimens(fd, None))),
    "chmod": ("file", lambda path: libc.chmod(path, 0o600)),
    "link": ("file", lambda path: libc.link(path, path + b".new")),
    "symlink": (None, lambda path: libc.symlink(b"elsewhere", path)),
    "lock": ("file", with_descriptor(os.O_RDWR, lambda fd: libc.flock(fd, fcntl.LOCK_EX))),
}


def prepare(name, path):
    if CALLS[name][0] == "directory":
        os.mkdir(path)
    elif CALLS[name][0] == "file":
        with open(path, "w") as file:
            file.write("contents")


def make(name, path):
    """Return the errno of the call, or 0."""
    return ctypes.get_errno() if CALLS[name][1](os.fsencode(path)) < 0 else 0
