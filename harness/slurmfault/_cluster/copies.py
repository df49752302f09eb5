"""What was copied to a cluster and back, so that a download can tell which side changed it."""

import hashlib
import io
import os
import stat
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from slurmfault._cluster.packing import Entry
from slurmfault._protocol.paths import WORK


@dataclass(frozen=True)
class Sent:
    """A file, link or folder as the cluster got it."""

    content: str
    size: int
    mtime: float
    mode: int

    def has_the_stamp_of(self, entry: tarfile.TarInfo) -> bool:
        # A time passes through decimal text on each way.
        return self.size == entry.size and abs(self.mtime - entry.mtime) < 1e-5


@dataclass
class Copies:
    sent: dict[str, Sent] = field(default_factory=dict)
    """By shared path."""
    agreed: dict[Path, str] = field(default_factory=dict)
    """The content of each local file at the last moment when the cluster had the same."""
    followed: dict[Path, Path] = field(default_factory=dict)
    """The user's links whose targets were copied in their place."""

    def note_upload(self, archive: bytes, source_of: Callable[[str], Path | None]) -> None:
        """`source_of` gives an entry's local path, or None if it is of no interest."""
        with tarfile.open(fileobj=io.BytesIO(archive)) as entries:
            for entry in entries:
                if source := source_of(entry.name):
                    file = None if entry.issym() else entries.extractfile(entry)
                    hashed = digest(file) if file else ""
                    entry.size = file.tell() if file else 0  # a hard link has none of its own
                    self.note_packed(Entry(entry, source), hashed)

    def note_packed(self, entry: Entry, hashed: str) -> None:
        header, source = entry
        content = of_link(header.linkname) if header.issym() else "" if header.isdir() else hashed
        self.sent[f"{WORK}/{header.name}"] = Sent(content, header.size, header.mtime, header.mode)
        if isinstance(source, Path):
            self.agreed[source] = content


def digest(file: IO[bytes], copy: IO[bytes] | None = None) -> str:
    hashed = hashlib.sha256()
    while chunk := file.read(1 << 20):
        hashed.update(chunk)
        if copy:
            copy.write(chunk)
    return hashed.hexdigest()


def of_link(text: str) -> str:
    return f"link to {text}"


def content_of(path: Path) -> str | None:
    """None if nothing is there, and "" for what is neither a readable file nor a link."""
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return of_link(os.readlink(path))
        if stat.S_ISREG(mode):
            with path.open("rb") as file:
                return digest(file)
    except FileNotFoundError:
        return None
    except PermissionError:
        pass
    return ""
