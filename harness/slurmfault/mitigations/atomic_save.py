"""Save a file so that it is always wholly old or wholly new, and outlast passing errors.

    atomic_save.save("model.pkl", lambda file: pickle.dump(model, file))

From slurmfault (MIT licence). This file needs only Python 3.9, so it can be copied alone.
"""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import stat
import time
from collections.abc import Callable, Collection
from typing import BinaryIO

__all__ = ["TRANSIENT", "save"]

#: Errors that a network filesystem may not repeat. A full disk or quota is not among them.
TRANSIENT = frozenset(
    {
        errno.E2BIG,
        errno.EAGAIN,
        errno.EBUSY,
        errno.EINTR,
        errno.EIO,
        errno.ENOTCONN,
        errno.ESHUTDOWN,
        errno.ESTALE,
        errno.ETIMEDOUT,
    }
)

# Leaves room for the temporary file's suffix within the usual limit of 255 bytes.
_LONGEST_STEM = 200
_LONGEST_PAUSE = 30.0

_log = logging.getLogger(__name__)


def save(
    path: str | os.PathLike[str],
    content: bytes | str | Callable[[BinaryIO], object],
    *,
    attempts: int = 8,
    delay: float = 0.25,
    retry_on: Collection[int] = TRANSIENT,
) -> None:
    """Replace `path` with `content`, and return once the storage has it.

    `content` is bytes, text (saved as UTF-8), or a function that writes to a binary file. The
    function is called afresh for each attempt. An errno in `retry_on` starts a new attempt after
    `delay` seconds, doubled each time; any other error, and the last attempt's, is raised.
    A symbolic link is followed, and an existing file's permissions are kept.
    """
    if attempts < 1:
        raise ValueError(f"attempts must be 1 or more, not {attempts!r}.")
    for attempt in range(1, attempts + 1):
        try:
            # After a failed fsync the kernel may drop the data and report success the next
            # time, so every attempt starts from a new file.
            _save_once(os.path.realpath(path), content)
            return
        except OSError as error:
            if error.errno not in retry_on or attempt == attempts:
                raise
            _log.warning("Saving %s failed, attempt %d of %d: %s", path, attempt, attempts, error)
        time.sleep(delay)
        delay = min(2 * delay, _LONGEST_PAUSE)


def _save_once(path: str, content: bytes | str | Callable[[BinaryIO], object]) -> None:
    directory, name = os.path.split(path)
    stem = os.fsencode(name)[:_LONGEST_STEM].decode(errors="ignore")
    temporary = os.path.join(directory, f".{stem}.{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
            if callable(content):
                content(file)
            else:
                file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
    _sync_directory(directory)


def _sync_directory(directory: str) -> None:
    """Make the rename durable, where the filesystem lets a directory be synced."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise
