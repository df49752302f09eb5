"""Read files that other nodes write, on a filesystem that caches as NFS does.

    stale_read.wait_for("model.pkl", timeout=600)
    model = stale_read.read("model.pkl", pickle.load)

From slurmfault (MIT licence). This file needs only Python 3.9, so it can be copied alone.
"""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import time
from collections.abc import Callable
from typing import BinaryIO, TypeVar, overload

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
    a file with the one that replaced it. The pause starts at `delay` seconds and doubles.
    Any other error, and the last attempt's, is raised.
    """
    if attempts < 1:
        raise ValueError(f"attempts must be 1 or more, not {attempts!r}.")
    attempt = 1
    while True:
        try:
            with open(path, "rb") as file:
                return file.read() if load is None else load(file)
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
