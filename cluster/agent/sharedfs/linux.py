"""The system calls that the standard library lacks."""

from __future__ import annotations

import ctypes
import os
import threading

RENAME_NOREPLACE = 1
RENAME_EXCHANGE = 2

_MS_NOSUID = 2
_MS_NODEV = 4
_MNT_DETACH = 2
_PR_SET_SECUREBITS = 28
_SECBIT_NO_SETUID_FIXUP = 4

_libc = ctypes.CDLL(None, use_errno=True)
_thread = threading.local()


def _check(result: int) -> None:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))


def mount(source: str, target: str, kind: str, options: str) -> None:
    flags = ctypes.c_ulong(_MS_NOSUID | _MS_NODEV)
    _check(
        _libc.mount(source.encode(), os.fsencode(target), kind.encode(), flags, options.encode())
    )


def unmount(target: str) -> None:
    _check(_libc.umount2(os.fsencode(target), _MNT_DETACH))


def rename(old_directory: int, old: bytes, new_directory: int, new: bytes, flags: int) -> None:
    _check(_libc.renameat2(old_directory, old, new_directory, new, flags))


def keep_capabilities() -> None:
    """Make `create_as` change ownership only. Call this before starting any thread."""
    _check(_libc.prctl(_PR_SET_SECUREBITS, ctypes.c_ulong(_SECBIT_NO_SETUID_FIXUP), 0, 0, 0))


def create_as(uid: int, gid: int) -> None:
    """Set the owner of whatever this thread creates from now on.

    With a chown after the fact, another host could see root as the owner, and cache that.
    """
    if getattr(_thread, "owner", None) != (uid, gid):
        _libc.setfsgid(gid)
        _libc.setfsuid(uid)
        _thread.owner = (uid, gid)
