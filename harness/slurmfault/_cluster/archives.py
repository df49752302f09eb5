"""Pack the test's files as tar archives, for the cluster."""

import io
import os
import tarfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from slurmfault._base.errors import UsageError

_LARGEST_PROJECT = 1 << 30
_NEVER_COPIED = (".git", ".hg", ".tox", ".nox", ".*_cache")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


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


def of_project(folder: Path, exclude: Sequence[str]) -> bytes:
    """What a folder holds, without its history, its virtual environments and its caches."""
    buffer = io.BytesIO()

    def wanted(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = PurePosixPath(entry.name)
        is_environment = any(
            (folder / path / mark).exists() for mark in _ENVIRONMENT_MARKS if entry.isdir()
        )
        if is_environment or any(path.match(glob) for glob in (*_NEVER_COPIED, *exclude)):
            return None
        if buffer.tell() + entry.size > _LARGEST_PROJECT:
            raise UsageError(
                f"With {path}, this folder is larger than {_LARGEST_PROJECT >> 30} GB. "
                "Leave its data out with --exclude."
            )
        return _as_own(entry)

    try:
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name, filter=wanted)
    except (OSError, RecursionError, ValueError) as error:
        raise UsageError(
            f"Cannot copy this folder: {error}. --exclude leaves a part out."
        ) from None
    return buffer.getvalue()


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
