"""Copy files out of the cluster. A job chooses their names and links, so none is trusted."""

import io
import tarfile
from pathlib import Path
from typing import IO, Any

from slurmfault._base.errors import UsageError
from slurmfault._cluster.landing import Landing
from slurmfault._hosts.host import Host
from slurmfault._hosts.program import Program
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import StartArchive


class _Output(io.RawIOBase):
    """A program's standard output, as a file."""

    def __init__(self, program: Program) -> None:
        self._pieces = program.output(may_be_silent=False)
        self._unread = memoryview(b"")
        self.errors = b""
        self.returncode: int | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread and (piece := next(self._pieces, None)):
            self._unread, self.returncode = memoryview(piece.stdout), piece.returncode
            self.errors = (self.errors + piece.stderr)[-2000:]
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size


def download(host: Host, landing: Landing) -> None:
    """Raises `UsageError` if a part is missing, or could not take its place."""
    path = landing.shared
    program = Program(host, lambda key: StartArchive(key, path, USER))
    output = _Output(program)
    try:
        extract(io.BufferedReader(output, 1 << 20), landing)
    except BaseException as error:
        program.signal(9)
        if isinstance(error, OSError | tarfile.TarError):
            raise UsageError(f"Cannot download all of {path} to its place: {error}") from None
        raise
    finally:
        while output.read(1 << 20):
            pass
    if output.returncode not in (0, 1):  # 1 says that a file changed while it was read
        reason = output.errors.decode(errors="replace").strip()
        raise UsageError(f"Only part of {path} could be downloaded. {reason}")


def extract(archive: IO[bytes], target: Landing | Path) -> None:
    """Unpack a tar stream whose one top entry becomes `target`."""
    landing = Landing("", target.parent, Path(target.name)) if isinstance(target, Path) else target
    # tarfile copies what is left of its buffer at each read, so a large one makes small files slow.
    with tarfile.open(fileobj=archive, mode="r|", bufsize=1 << 14) as entries:
        while entry := entries.next():
            entries.members.clear()  # type: ignore[attr-defined]
            parts = entry.name.split("/")[1:]
            if {"", ".", ".."} & set(parts):
                raise tarfile.TarError(f"the name {entry.name!r} leads elsewhere")
            landing.take(parts, entry, entries.extractfile(entry) if entry.isfile() else None)
    if landing.set_aside:
        lines = [f"{path}: the cluster's is {new.name}" for path, new in landing.set_aside.items()]
        raise FileExistsError("\n  ".join(["it would replace work of yours, which stays.", *lines]))
