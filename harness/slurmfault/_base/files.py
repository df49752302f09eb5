"""Read and write the files that the user named. Nothing of the user's is ever replaced."""

import errno
import io
import itertools
import os
import re
import select
from dataclasses import dataclass
from pathlib import Path

from slurmfault._base.errors import UsageError

_PATIENCE = 10
_LONGEST_NAME = 255
_MARKED_WITHIN = 200


def read_whole(path: str | os.PathLike[str], *, most_bytes: int) -> bytes:
    """Return the file's content. Raises `OSError`, also if it is too large or never ends."""
    content = bytearray()
    with open(path, "rb", 0, opener=_without_waiting) as file:
        readable = select.poll()
        readable.register(file, select.POLLIN)
        while len(content) <= most_bytes:
            if not readable.poll(None if file.isatty() else _PATIENCE * 1000):
                raise _silent_pipe(path)
            if (chunk := file.read(1 << 16)) == b"":
                return bytes(content)
            content += chunk or b""
    reason = f"it is larger than the limit of {most_bytes >> 20} MB; check the file's name"
    raise OSError(errno.EFBIG, reason, os.fspath(path))


def open_stream(path: str) -> io.BufferedReader:
    """Open a file of any size for reading. Raises `OSError`, also for a pipe with no writer."""
    file = open(path, "rb", opener=_without_waiting)  # noqa: SIM115
    readable = select.poll()
    readable.register(file, select.POLLIN)
    is_silent = not file.isatty() and not readable.poll(_PATIENCE * 1000)
    os.set_blocking(file.fileno(), True)
    if is_silent and not file.peek():
        file.close()
        raise _silent_pipe(path)
    return file


def _without_waiting(name: str, flags: int) -> int:
    """Opening a pipe that has no writer would wait for ever."""
    return os.open(name, flags | os.O_NONBLOCK)


def _silent_pipe(path: str | os.PathLike[str]) -> OSError:
    reason = f"it is a pipe that gave nothing for {_PATIENCE} seconds; name a file"
    return OSError(errno.ETIMEDOUT, reason, os.fspath(path))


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


@dataclass(frozen=True)
class OwnKind:
    """A kind of file that slurmfault writes, and may write again under the same name."""

    name: str
    start: bytes
    """Matches the first bytes of each such file, and of no other."""

    def require_writable(self, path: Path) -> None:
        """Refuse now what would fail only after the run, or would replace something else."""
        existing = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
        is_too_long = any(len(os.fsencode(part)) > _LONGEST_NAME for part in path.parts)
        if (
            is_too_long
            or existing.is_dir() == (existing == path)
            or not os.access(existing, os.W_OK)
        ):
            raise UsageError(
                f"Cannot write the {self.name} to {path}. Name a file in a writable folder."
            )
        if existing == path and not self._is_replaceable(path):
            raise UsageError(
                f"{path} exists, and is no {self.name} of slurmfault's. "
                f"Give the {self.name} another name, or remove that file."
            )

    def write(self, path: Path, content: bytes) -> None:
        self.require_writable(path)  # the user may have made the file since the run began
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise UsageError(f"Cannot write the {self.name} to {path}: {error.strerror}.") from None

    def _is_replaceable(self, path: Path) -> bool:
        if path.is_fifo() or path.is_char_device():
            return True
        try:
            with path.open("rb") as file:
                head = file.read(_MARKED_WITHIN)
        except OSError:
            return False
        return not head or bool(re.match(self.start, head))
