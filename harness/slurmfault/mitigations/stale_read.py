"""Read files that other nodes write, on a filesystem that caches as NFS does.

    stale_read.wait_for("model.pkl", timeout=600)
    model = stale_read.read("model.pkl", pickle.load)

From slurmfault (MIT licence). This file needs only Python 3.9, so it can be copied alone.
"""

from __future__ import annotations

import contextlib
import errno
import io
import logging
import os
import time
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar, cast, overload

__all__ = ["read", "wait_for"]

_T = TypeVar("_T")
_LONGEST_PAUSE = 30.0

_log = logging.getLogger(__name__)


@overload
def read(path: str | os.PathLike[str], *, attempts: int = ..., delay: float = ...) -> bytes: ...
@overload
def read(
    path: str | os.PathLike[str],
    load: Callable[[BinaryIO], _T],
    *,
    attempts: int = ...,
    delay: float = ...,
) -> _T: ...
def read(
    path: str | os.PathLike[str],
    load: Callable[[BinaryIO], object] | None = None,
    *,
    attempts: int = 8,
    delay: float = 0.1,
) -> object:
    """Return the file's bytes, or what `load` makes of the open binary file.

    On a stale handle the file is opened again and `load` starts over, so the result never mixes
    a file with the one that replaced it. That holds even if `load` hides the error. The pause
    starts at `delay` seconds and doubles. Any other error, and the last attempt's, is raised.
    """
    if attempts < 1:
        raise ValueError(f"attempts must be 1 or more, not {attempts!r}.")
    attempt = 1
    while True:
        try:
            with open(path, "rb") as file:
                return file.read() if load is None else _GuardedFile(file).give_to(load)
        except OSError as error:
            # A writer that removes the file and then makes it again leaves a gap with no file.
            being_replaced = error.errno == errno.ENOENT and attempt > 1
            if not (error.errno == errno.ESTALE or being_replaced) or attempt == attempts:
                raise
            _log.warning("Reading %s failed, attempt %d of %d: %s", path, attempt, attempts, error)
        time.sleep(delay)
        _look_again(os.path.abspath(path))
        attempt += 1
        delay = min(2 * delay, _LONGEST_PAUSE)


class _GuardedFile(io.BufferedIOBase):
    """The file that a loader gets, which remembers a failure that the loader may hide.

    It is no BufferedReader, so numpy calls `read` and leaves the descriptor alone.
    """

    mode = "rb"

    def __init__(self, file: io.BufferedReader) -> None:
        self.name = file.name
        self._file = file
        self._error: OSError | None = None
        self._gave_descriptor = False

    def give_to(self, load: Callable[[BinaryIO], _T]) -> _T:
        """Return what `load` makes of this file, unless a read failed on the way."""
        try:
            result = load(cast(BinaryIO, self))
        except Exception as error:
            cause = self._error or _stale_cause(error) or self._staleness(has_failed=True)
            if cause is None or cause is error:
                raise
            raise cause from error
        if self._error is None and self._gave_descriptor:
            self._error = self._staleness(has_failed=False)
        if self._error is not None:
            raise self._error
        return result

    def _staleness(self, *, has_failed: bool) -> OSError | None:
        """Find out whether reads that bypassed this object can have met a stale handle."""
        descriptor = self._file.fileno()
        try:
            status = os.fstat(descriptor)
            # A cached page is served even from a stale file, but the page that failed is not one.
            for offset in os.lseek(descriptor, 0, os.SEEK_CUR), max(status.st_size - 1, 0):
                os.lseek(descriptor, offset, os.SEEK_SET)
                os.read(descriptor, 1)
            if not has_failed:
                return None
            # A loader that opens `name` itself has a handle of its own. Opening asks the server.
            with open(self.name, "rb") as again:
                if os.path.samestat(status, os.fstat(again.fileno())):
                    return None
        except OSError as error:
            if error.errno not in (errno.ESTALE, errno.ENOENT):
                return None
        return OSError(errno.ESTALE, os.strerror(errno.ESTALE), self.name)

    def _call(self, method: Callable[..., _T], *arguments: object) -> _T:
        try:
            return method(*arguments)
        except OSError as error:
            # zipfile learns that a file is short by seeking to before its start.
            if error.errno not in (None, errno.EINVAL):
                self._error = self._error or error
            raise

    def read(self, size: int | None = -1) -> bytes:
        return self._call(self._file.read, size)

    def read1(self, size: int = -1) -> bytes:
        return self._call(self._file.read1, size)

    def readinto(self, buffer: Any) -> int:
        return self._call(self._file.readinto, buffer)

    def readline(self, size: int | None = -1) -> bytes:
        return self._call(self._file.readline, size)

    def peek(self, size: int = 0) -> bytes:
        return self._call(self._file.peek, size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._call(self._file.seek, offset, whence)

    def tell(self) -> int:
        return self._call(self._file.tell)

    def fileno(self) -> int:
        self._gave_descriptor = True
        return self._file.fileno()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def close(self) -> None:
        """Leave the file open, since it may still have to be examined."""

    @property
    def raw(self) -> _GuardedFile:
        return self


def _stale_cause(error: BaseException) -> OSError | None:
    """Libraries keep the errno as a cause, or only in the words of their own error."""
    if isinstance(error, OSError) and error.errno == errno.ESTALE:
        return error
    words = os.strerror(errno.ESTALE)
    if any(words in str(link) for link in (error, error.__cause__, error.__context__)):
        return OSError(errno.ESTALE, words)
    return None


def wait_for(path: str | os.PathLike[str], *, timeout: float, interval: float = 0.5) -> None:
    """Return once `path` exists, even if this node has cached that it does not.

    Raises `TimeoutError` after `timeout` seconds. Existing is not being complete: the writer
    should rename the finished file into place.
    """
    deadline = time.monotonic() + timeout
    absolute = os.path.abspath(path)
    while not (_exists(absolute) or _look_again(absolute)):
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            raise TimeoutError(f"{absolute} did not appear within {timeout:g} seconds.")
        time.sleep(min(interval, remaining))


def _exists(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ESTALE):
            return False
        raise
    return True


def _look_again(path: str) -> bool:
    """Say whether `path` exists, after dropping a cached "no such file" for it and its parents."""
    parent = os.path.dirname(path)
    if parent != path and not (_exists(parent) or _look_again(parent)):
        return False
    # Opening a directory makes an NFS client ask the server whether it has changed.
    with contextlib.suppress(OSError), os.scandir(parent) as entries:
        next(entries, None)
    return _exists(path)
