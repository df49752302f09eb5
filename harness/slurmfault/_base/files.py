"""Read a small file that the user named, which may turn out to be a device or a pipe."""

import errno
import os
import select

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
