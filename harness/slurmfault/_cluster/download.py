"""Copy files out of the cluster. A job chooses their names and links, so none is trusted."""

import io
import logging
import os
import posixpath
import secrets
import shutil
import tarfile
from pathlib import Path
from typing import IO, Any

from slurmfault._base.errors import UsageError
from slurmfault._hosts.host import Host
from slurmfault._hosts.program import Program
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import StartArchive

_log = logging.getLogger(__name__)


class _Output(io.RawIOBase):
    """A program's standard output, as a file."""

    def __init__(self, program: Program) -> None:
        self._pieces = program.output()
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


def download(host: Host, path: str, folder: Path) -> Path:
    """Put the shared file or folder `path` in `folder`, under its own name."""
    program = Program(host, lambda key: StartArchive(key, path, USER))
    output, target = _Output(program), folder / posixpath.basename(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        extract(io.BufferedReader(output, 1 << 20), target)
    except BaseException as error:
        program.signal(9)
        if isinstance(error, OSError | tarfile.TarError):
            raise UsageError(f"Cannot download {path} to {folder}: {error}") from None
        raise
    finally:
        while output.read(1 << 20):
            pass
    if output.returncode not in (0, 1):  # 1 says that a file changed while it was read
        reason = output.errors.decode(errors="replace").strip()
        raise UsageError(f"Only part of {path} could be downloaded. {reason}")
    return target


def extract(archive: IO[bytes], target: Path) -> None:
    """Unpack a tar stream whose one top entry becomes `target`. No link is ever followed."""
    with tarfile.open(fileobj=archive, mode="r|", bufsize=1 << 20) as entries:
        while entry := entries.next():
            entries.members.clear()  # type: ignore[attr-defined]
            parts = entry.name.split("/")[1:]
            if {"", ".", ".."} & set(parts):
                raise tarfile.TarError(f"the name {entry.name!r} leads elsewhere")
            path = target.joinpath(*parts)
            for depth in range(len(parts) + entry.isdir()):
                _require_folder(target.joinpath(*parts[:depth]))
            if entry.isfile() and (content := entries.extractfile(entry)):
                _write(path, content, entry)
            elif entry.issym() and _stays_inside(parts, entry.linkname):
                path.unlink(missing_ok=True)
                path.symlink_to(entry.linkname)
            elif not entry.isdir():
                _log.warning("%r was left out: it is a special file, or leads out", entry.name)


def _require_folder(path: Path) -> None:
    if path.is_symlink():
        raise FileExistsError(f"{path} is a link, and the download has a folder there. Move it")
    path.mkdir(exist_ok=True)


def _stays_inside(parts: list[str], link: str) -> bool:
    leads_to = posixpath.normpath(posixpath.join("top", *parts[:-1], link))
    return f"{leads_to}/".startswith("top/")


def _write(path: Path, content: IO[bytes], entry: tarfile.TarInfo) -> None:
    """Through a new file, so that a link in its place is replaced, and a failure loses nothing."""
    draft = path.with_name(f".slurmfault-{secrets.token_hex(8)}")
    mode = 0o777 if entry.mode & 0o100 else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            shutil.copyfileobj(content, file, 1 << 20)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
