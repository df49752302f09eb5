"""Read a small file that the user named, which may turn out to be a device or a pipe."""

import errno
import itertools
import os
import select
from pathlib import Path

from slurmfault._base.errors import UsageError

_PATIENCE = 10


def read_whole(path: str | os.PathLike[str], *, most_bytes: int) -> bytes:
    """Return the file's content. Raises `OSError`, also if it is too large or never ends."""
    content = bytearray()
    # Without O_NONBLOCK, opening a pipe that has no writer would wait for ever.
    with open(
        path, "rb", 0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)
    ) as file:
        readable = select.poll()
        readable.register(file, select.POLLIN)
        while len(content) <= most_bytes:
            if not readable.poll(None if file.isatty() else _PATIENCE * 1000):
                reason = f"it is a pipe that gave nothing for {_PATIENCE} seconds; name a file"
                raise OSError(errno.ETIMEDOUT, reason, os.fspath(path))
            if (chunk := file.read(1 << 16)) == b"":
                return bytes(content)
            content += chunk or b""
    reason = f"it is larger than the limit of {most_bytes >> 20} MB; check the file's name"
    raise OSError(errno.EFBIG, reason, os.fspath(path))


def write_new(wanted: Path, text: str) -> Path:
    """Write a new file, and return its path. If that name is taken, it gets a number."""
    for number in itertools.count(1):
        path = wanted.with_stem(wanted.stem + f"_{number}" * (number > 1))
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            continue
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
        break
    return path
