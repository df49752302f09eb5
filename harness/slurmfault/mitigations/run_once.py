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
import hashlib
import logging
import os
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

__all__ = ["run"]

_DONE = b"run_once 1: done\n"
_LOCK_INTERVAL = 0.2
_ATTEMPTS = 6
_TRANSIENT = (errno.EIO, errno.ENOTCONN, errno.ESHUTDOWN, errno.ESTALE, errno.ETIMEDOUT)

_T = TypeVar("_T")

_log = logging.getLogger(__name__)

# A POSIX lock belongs to the process, so its threads take turns by other means.
_turns: dict[tuple[int, str], threading.Lock] = {}


def run(
    marker: str | os.PathLike[str], action: Callable[[], object], *, timeout: float = 3600
) -> bool:
    """Return once `action` has succeeded, here or in another process. True means here.

    `marker` is a file on the shared filesystem; remove it between jobs to have `action` run
    again. If the process running `action` raises or dies, a waiting one takes over, so `action`
    must cope with a half-finished earlier try, and may clear the marker's folder to do so.
    Waiting ends in `TimeoutError` after `timeout` seconds.
    """
    # The marker is both lock and record. Taking a lock makes an NFS client drop what it has
    # cached of that file, whereas a separate "done" file could stay invisible for a minute.
    claim = _Claim(os.fspath(marker), timeout)
    with claim.turn(), contextlib.closing(claim):
        if _retry(marker, claim.take):
            action()
            _retry(marker, claim.record_done)
            return True
    _forget_missing_files(os.path.dirname(marker), os.curdir)
    return False


class _Claim:
    """The right to run the step: a lock on the marker.

    The step may remove the marker, and a task that came later would then make and lock a new one.
    So until the step is done the locked file has a second name, in the folder above.
    """

    def __init__(self, marker: str, timeout: float) -> None:
        self._name = marker
        self._marker = os.path.realpath(marker)  # the step may change the working directory
        self._folder, name = os.path.split(self._marker)
        above, folder_name = os.path.split(self._folder)
        digest = hashlib.sha256(os.fsencode(f"{folder_name}/{name}")).hexdigest()[:16]
        self._second_name = os.path.join(above, f".run_once-{digest}")
        given = os.path.dirname(marker) or os.curdir
        if not os.path.isdir(self._folder) and os.path.isdir(given):
            self._marker, self._folder = marker, given  # a folder above is closed to this user
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._descriptor: int | None = None
        self._is_locked = self._has_said_it_waits = False

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        lock = _turns.setdefault((os.getpid(), self._marker), threading.Lock())
        if not lock.acquire(timeout=min(max(self._timeout, 0), threading.TIMEOUT_MAX)):
            raise TimeoutError(
                f"A thread still holds {self._name} after {self._timeout:g} seconds."
            )
        try:
            yield
        finally:
            lock.release()

    def take(self) -> bool:
        """Return True with the lock held, or False if the step is done."""
        while True:
            self._unlock()
            verdict = self._try_to_take()
            if verdict is not None:
                return verdict
            self._unlock()
            self._wait()

    def _wait(self) -> None:
        if time.monotonic() >= self._deadline:
            raise TimeoutError(
                f"Another process still holds {self._name} after {self._timeout:g} seconds."
            )
        if not self._has_said_it_waits:
            _log.warning("Another process holds the lock: waiting for %s", self._name)
            self._has_said_it_waits = True
        time.sleep(_LOCK_INTERVAL)

    def _try_to_take(self) -> bool | None:
        """None means that it is too early to tell."""
        _forget_missing_files(os.path.dirname(self._second_name))
        path = self._second_name
        if not _status(path):
            self._make_marker()
            if not self._give_second_name():
                path = self._marker
        try:
            self._descriptor, may_write = _open(path)
        except FileNotFoundError:  # the owner has just finished, or is clearing the folder
            return None
        while not _lock(self._descriptor, self._name, exclusive=may_write):
            self._wait()
        locked = os.fstat(self._descriptor)
        # Another node may have removed the name during the wait, and this one remembers it.
        _forget_missing_files(self._folder, os.path.dirname(self._second_name))
        if not _names(self._marker, locked) and not _names(self._second_name, locked):
            return None
        second = _status(self._second_name)
        if second and not os.path.samestat(second, locked):
            return None
        self._is_locked = True
        if _names(self._marker, locked):
            record = os.read(self._descriptor, len(_DONE) + 1)
        else:  # the last owner died after it had cleared the folder
            record = _record_in(self._marker)
        if record == _DONE:
            return False
        if not _DONE.startswith(record):
            raise FileExistsError(f"{self._name} holds other data. Name a new file as the marker.")
        if may_write:
            if not second:  # the last owner failed, and took the name away
                self._give_second_name()
            return True
        try:
            self._discard_unwritable(locked)
        except PermissionError as error:
            remedy = "Another user left this marker unfinished, and has to remove it"
            raise PermissionError(error.errno, f"{error.strerror}. {remedy}", self._name) from None
        self._unlock()
        return self._try_to_take()

    def _make_marker(self) -> None:
        try:
            if not _status(self._marker):
                os.close(_create(self._marker))
        except FileExistsError:
            pass
        except FileNotFoundError:
            _forget_missing_files(os.path.dirname(self._second_name))
            if not _status(self._second_name):  # or else the step has just removed the folder
                raise

    def _give_second_name(self) -> bool:
        status = _status(self._marker)
        if status and (status.st_size or not stat.S_ISREG(status.st_mode)):
            return False  # the step has run, or this is no marker
        try:
            os.link(self._marker, self._second_name)
        except OSError as error:
            if error.errno in _TRANSIENT:
                raise
            return error.errno in (errno.EEXIST, errno.ENOENT)
        return True

    def _discard_unwritable(self, locked: os.stat_result) -> None:
        """Another user left this marker unfinished. Only one of those who found it removes it."""
        turn = f"{self._marker}.lock"
        try:
            descriptor = _create(turn)
        except FileExistsError:
            descriptor = os.open(turn, os.O_RDWR)
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX)
            _forget_missing_files(self._folder)
            for path in (self._second_name, self._marker):
                if _names(path, locked):
                    os.unlink(path)
        finally:
            os.close(descriptor)

    def record_done(self) -> None:
        assert self._descriptor is not None
        _forget_missing_files(self._folder)
        if _names(self._marker, os.fstat(self._descriptor)):
            _write_done(self._descriptor)
            return
        os.makedirs(self._folder, exist_ok=True)
        self._make_marker()
        if not _DONE.startswith(_record_in(self._marker)):
            raise FileExistsError(f"The step wrote to {self._name}. Name a new file as the marker.")
        descriptor = os.open(self._marker, os.O_WRONLY)
        try:
            _write_done(descriptor)
        finally:
            os.close(descriptor)
        # For a waiter whose node still takes the old file for the marker.
        with contextlib.suppress(OSError):
            _write_done(self._descriptor)

    def _unlock(self) -> None:
        descriptor, self._descriptor, self._is_locked = self._descriptor, None, False
        if descriptor is not None:
            # The record is synced or an error is on its way, and a failed close still unlocks.
            with contextlib.suppress(OSError):
                os.close(descriptor)

    def close(self) -> None:
        if self._is_locked and self._descriptor is not None:
            with contextlib.suppress(OSError):
                # After a step that failed with its folder gone, the next owner needs the name.
                is_needed = not _status(self._folder)
                if not is_needed and _names(self._second_name, os.fstat(self._descriptor)):
                    os.unlink(self._second_name)
        self._unlock()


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


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, PermissionError):
        return None


def _names(path: str, file: os.stat_result) -> bool:
    status = _status(path)
    return status is not None and os.path.samestat(status, file)


def _create(path: str) -> int:
    """Make a file that all can read, and that those can write who could replace it anyway."""
    folder = os.stat(os.path.dirname(path))
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    with contextlib.suppress(OSError):  # not every filesystem has groups and modes
        new = os.fstat(descriptor)
        os.chmod(path, new.st_mode | 0o644 | folder.st_mode & 0o002)
        if folder.st_mode & 0o020:
            if new.st_gid != folder.st_gid and not folder.st_mode & 0o002:
                os.chown(path, -1, folder.st_gid)
            os.chmod(path, new.st_mode | 0o664 | folder.st_mode & 0o002)
    return descriptor


def _open(path: str) -> tuple[int, bool]:
    """Give a descriptor, and whether it can write. To wait for the owner, reading is enough."""
    try:
        return os.open(path, os.O_RDWR), True
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
    return os.open(path, os.O_RDONLY), False


def _record_in(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(len(_DONE) + 1)
    except FileNotFoundError:
        return b""


def _write_done(descriptor: int) -> None:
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


def _lock(descriptor: int, marker: str, *, exclusive: bool) -> bool:
    """Try for a lock that ends with this process, so that no one has to judge it stale."""
    try:
        fcntl.lockf(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
            remedy = "Put the marker on a filesystem with locks, or use sbatch --dependency"
            raise OSError(error.errno, f"{error.strerror}. {remedy}", marker) from None
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        return False
    return True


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
