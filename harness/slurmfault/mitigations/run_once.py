"""Run a set-up step once across the tasks of a job array, while the other tasks wait for it.

    run_once.run("dataset.once", download)
    python3 run_once.py precompile.once julia -e 'using MyPackage'

From slurmfault (MIT licence). This file needs only Python 3.9, so it can be copied alone.
"""

from __future__ import annotations

import argparse
import contextlib
import errno
import fcntl
import itertools
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import TypeVar

__all__ = ["run"]

_DONE = b"run_once 1: done\n"
_LOCK_INTERVAL = 0.2
_ATTEMPTS = 6
_TRANSIENT = (errno.EIO, errno.ENOTCONN, errno.ESHUTDOWN, errno.ESTALE, errno.ETIMEDOUT)

_T = TypeVar("_T")

_log = logging.getLogger(__name__)


def run(
    marker: str | os.PathLike[str], action: Callable[[], object], *, timeout: float = 3600
) -> bool:
    """Return once `action` has succeeded, here or in another process. True means here.

    `marker` is a file on the shared filesystem; remove it between jobs to have `action` run
    again. If the process running `action` raises or dies, a waiting one takes over, so `action`
    must cope with a half-finished earlier try. Waiting ends in `TimeoutError` after `timeout`
    seconds. The lock excludes other processes, not other threads.
    """
    # The marker is both lock and record. Taking a lock makes an NFS client drop what it has
    # cached of that file, whereas a separate "done" file could stay invisible for a minute.
    deadline = time.monotonic() + timeout
    descriptor, record = _retry(marker, lambda: _open_locked(os.fspath(marker), deadline, timeout))
    try:
        if record == _DONE:
            _forget_missing_files(os.path.dirname(marker), os.curdir)
            return False
        if not _DONE.startswith(record):
            raise FileExistsError(f"{marker} holds other data. Name a new file as the marker.")
        action()
        _retry(marker, lambda: _record_done(descriptor))
        return True
    finally:
        # The record is synced or an error is on its way, and a failed close still unlocks.
        with contextlib.suppress(OSError):
            os.close(descriptor)


def _retry(marker: str | os.PathLike[str], step: Callable[[], _T]) -> _T:
    for attempt in range(1, _ATTEMPTS):
        try:
            return step()
        except OSError as error:
            if error.errno not in _TRANSIENT:
                raise
            _log.warning("Using %s failed, attempt %d of %d: %s", marker, attempt, _ATTEMPTS, error)
        time.sleep(_LOCK_INTERVAL * 2**attempt)
    return step()


def _open_locked(marker: str, deadline: float, timeout: float) -> tuple[int, bytes]:
    descriptor = os.open(marker, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        _lock(descriptor, marker, deadline, timeout)
        return descriptor, os.read(descriptor, len(_DONE) + 1)
    except BaseException:
        os.close(descriptor)
        raise


def _record_done(descriptor: int) -> None:
    os.lseek(descriptor, 0, os.SEEK_SET)
    rest = _DONE
    while rest:
        rest = rest[os.write(descriptor, rest) :]
    os.fsync(descriptor)


def _forget_missing_files(*folders: str) -> None:
    """Opening a folder makes an NFS client drop its memory that the step's files do not exist."""
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder or os.curdir) as entries:
            next(entries, None)


def _lock(descriptor: int, marker: str, deadline: float, timeout: float) -> None:
    """Take a lock that ends with this process, so that no one has to judge it stale."""
    for tries in itertools.count():
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except OSError as error:
            if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
                remedy = "Put the marker on a filesystem with locks, or use sbatch --dependency"
                raise OSError(error.errno, f"{error.strerror}. {remedy}", marker) from None
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                raise
        if time.monotonic() >= deadline:
            raise TimeoutError(f"Another process still holds {marker} after {timeout:g} seconds.")
        if tries == 0:
            _log.warning("Another process holds the lock: waiting for %s", marker)
        time.sleep(_LOCK_INTERVAL)


def _main() -> int:
    parser = argparse.ArgumentParser(description="Run a command once across a job array.")
    parser.add_argument("--timeout", type=float, default=3600, help="seconds to wait for another")
    parser.add_argument("marker", help="a file on the shared filesystem")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("give a command after the marker")
    try:
        run(
            arguments.marker,
            lambda: subprocess.run(arguments.command, check=True),
            timeout=arguments.timeout,
        )
    except subprocess.CalledProcessError as error:
        return error.returncode if error.returncode > 0 else 128 - error.returncode
    except OSError as error:
        print(f"run_once: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main())
