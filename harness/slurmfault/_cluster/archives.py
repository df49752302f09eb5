"""Pack the test's files as tar archives, for the cluster."""

import io
import os
import re
import tarfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from slurmfault._base.errors import UsageError
from slurmfault._timeline.watches import exclusion

_LARGEST_PROJECT = 1 << 30
_NEVER_COPIED = (".git", ".hg", ".tox", ".nox", ".*_cache", "__pycache__")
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


class Project(NamedTuple):
    archive: bytes
    sources: dict[str, Path]
    """Where each entry came from."""
    followed: dict[Path, Path]
    """The links that lead out of the folder, with their targets."""


def of_project(folder: Path, exclude: Sequence[str]) -> Project:
    """What a folder holds, without its history, its virtual environments and its caches."""
    unwanted, root = exclusion([*_NEVER_COPIED, *exclude]), folder.resolve()
    buffer, sources = io.BytesIO(), {}
    followed: dict[Path, Path] = {}
    try:
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, path in _walk([root], "", unwanted, followed):
                if buffer.tell() + path.lstat().st_size > _LARGEST_PROJECT:
                    raise UsageError(
                        f"With {name}, this folder is larger than {_LARGEST_PROJECT >> 30} GB. "
                        "Leave its data out with --exclude."
                    )
                sources[name] = path
                if path.is_symlink():
                    archive.addfile(_link_within(root, name, path))
                else:
                    archive.add(path, name, recursive=False, filter=_as_own)
    except UsageError:
        raise
    except (OSError, RecursionError, ValueError) as error:
        raise UsageError(
            f"Cannot copy this folder: {error}. --exclude leaves a part out."
        ) from None
    return Project(buffer.getvalue(), sources, followed)


def _walk(
    folders: list[Path], prefix: str, unwanted: re.Pattern[str], followed: dict[Path, Path]
) -> Iterator[tuple[str, Path]]:
    """List the last of `folders`, which lead down to it from the project's."""
    for path in sorted(folders[-1].iterdir()):
        name = prefix + path.name
        if unwanted.fullmatch(f"/{name}"):
            continue
        # A link out of the folder would dangle in the cluster, so its target is copied.
        if path.is_symlink() and (path.is_file() or path.is_dir()):
            target = path.resolve()
            is_a_loop = any(folder.is_relative_to(target) for folder in folders)
            if not (target.is_relative_to(folders[0]) or is_a_loop):
                followed[path] = target
                path = target
        if path.is_symlink() or path.is_file():
            yield name, path
        elif path.is_dir() and not any((path / mark).exists() for mark in _ENVIRONMENT_MARKS):
            yield name, path
            yield from _walk([*folders, path], f"{name}/", unwanted, followed)


def _link_within(root: Path, name: str, path: Path) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
    entry.mtime = path.lstat().st_mtime
    folder, target = (root / name).parent, Path(os.path.realpath(path))
    climbs = len(folder.relative_to(root).parts) < entry.linkname.split("/").count("..")
    names_this_machine = os.path.isabs(entry.linkname) or climbs or folder != path.parent
    if names_this_machine and target.is_relative_to(root):
        entry.linkname = os.path.relpath(target, folder)
    return entry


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
