"""Python's real buffering on top of pyfakefs's descriptors.

pyfakefs has buffering of its own, which flushes at other moments. With this, an error surfaces in
the same call as it does on a real file, and the Nth write is the same write.
"""

import errno
import io
import os
import stat
from collections.abc import Callable
from typing import IO, Any

_BLOCK_SIZE = 4096  # the st_blksize of the cluster's shared filesystem
_CREATION_FLAGS = {
    "r": 0,
    "w": os.O_CREAT | os.O_TRUNC,
    "a": os.O_CREAT | os.O_APPEND,
    "x": os.O_CREAT | os.O_EXCL,
}


class _RawFile(io.RawIOBase):
    """What `io.FileIO` is to the real `os`."""

    def __init__(self, fake_os: Any, descriptor: int, name: object, mode: str, owned: bool) -> None:
        self._os = fake_os
        self._descriptor = descriptor
        self._owned = owned
        self.name = name
        self.mode = mode

    def fileno(self) -> int:
        return self._descriptor

    def readable(self) -> bool:
        return "r" in self.mode or "+" in self.mode

    def writable(self) -> bool:
        return "r" not in self.mode or "+" in self.mode

    def seekable(self) -> bool:
        return self._handle.get_object() is not None  # a pipe has no file

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self._os.read(self._descriptor, len(view))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        size = self._handle.get_object().st_size if self.seekable() else _BLOCK_SIZE
        return b"".join(iter(lambda: self._os.read(self._descriptor, size + 1), b""))

    def write(self, data: Any) -> int:
        return int(self._os.write(self._descriptor, bytes(data)))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if not self.seekable():
            raise OSError(errno.ESPIPE, os.strerror(errno.ESPIPE))
        self._handle.seek(offset, whence)
        return int(self._handle.tell())

    def truncate(self, size: int | None = None) -> int:
        size = self.tell() if size is None else size
        self._os.ftruncate(self._descriptor, size)
        return size

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        if self._owned:
            self._os.close(self._descriptor)

    @property
    def _handle(self) -> Any:
        return self._os.filesystem.get_open_file(self._descriptor)


def open_file(
    fake_os: Any,
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Callable[[Any, int], int] | None = None,
) -> IO[Any] | io.IOBase:
    """The built-in `open`, with every system call made through `fake_os`."""
    kind = "".join(letter for letter in mode if letter not in "bt+")
    if kind not in _CREATION_FLAGS or len(set(mode)) < len(mode) or {"b", "t"} <= set(mode):
        raise ValueError(f"invalid mode: {mode!r}")
    if "b" in mode and (encoding, errors, newline) != (None, None, None):
        raise ValueError("binary mode doesn't take an encoding, errors or newline argument")
    if "b" not in mode and buffering == 0:
        raise ValueError("can't have unbuffered text I/O")

    updating = "+" in mode
    if isinstance(file, int):
        descriptor = file
    else:
        file = os.fspath(file)
        access = os.O_RDWR if updating else os.O_RDONLY if kind == "r" else os.O_WRONLY
        flags = access | _CREATION_FLAGS[kind]
        descriptor = opener(file, flags) if opener else fake_os.open(file, flags, 0o666)
    raw = _RawFile(fake_os, descriptor, file, f"{kind}b{'+' * updating}", closefd)
    found = fake_os.filesystem.get_open_file(descriptor).get_object()
    if found is not None and stat.S_ISDIR(found.st_mode):
        raw.close()
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), file)
    if buffering == 0:
        return raw

    layer = (
        io.BufferedRandom if updating else io.BufferedReader if kind == "r" else io.BufferedWriter
    )
    buffered = layer(raw, buffering if buffering > 1 else _BLOCK_SIZE)
    if "b" in mode:
        return buffered
    text = io.TextIOWrapper(buffered, encoding, errors, newline, line_buffering=buffering == 1)
    text.mode = mode  # type: ignore[misc]
    return text
