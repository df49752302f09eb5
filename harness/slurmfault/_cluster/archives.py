"""Pack the test's files as tar archives, for the cluster."""

import io
import os
import tarfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from slurmfault._base.errors import UsageError
from slurmfault._cluster import packing

_LARGEST_PROJECT = 1 << 30


def of_paths(paths: Iterable[Path]) -> bytes:
    """Each file or folder under its own name. Links inside a folder stay links."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path in paths:
            try:
                archive.add(path.resolve(), Path(os.path.abspath(path)).name, filter=_as_own)
            except OSError as error:
                raise UsageError(f"Cannot upload {error.filename}: {error.strerror}.") from None
    return buffer.getvalue()


class Project(NamedTuple):
    entries: Sequence[packing.Entry]
    followed: dict[Path, Path]
    """The links that lead out of the folder, with their targets."""


def of_project(folder: Path, exclude: Sequence[str]) -> Project:
    walk, entries, total = packing.Walk(folder, exclude), [], 0
    for entry in walk.entries():
        entries.append(entry)
        if (total := total + entry.header.size) > _LARGEST_PROJECT:
            raise UsageError(
                f"With {entry.header.name}, this folder is larger than {_LARGEST_PROJECT >> 30} "
                "GB. Leave its data out with --exclude."
            )
    return Project(entries, walk.followed)


def _as_own(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.mode |= 0o700 if entry.isdir() else 0o600  # an installed copy may be read-only
    return None if entry.name.endswith("__pycache__") else entry


def of_texts(texts: Mapping[str, str]) -> bytes:
    """A file for each name. One that starts with #! is executable."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in texts.items():
            content = text.encode(errors="surrogateescape")
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(content), time.time()
            entry.mode = 0o755 if text.startswith("#!") else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
