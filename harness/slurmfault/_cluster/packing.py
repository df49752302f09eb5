"""The one way in which a folder of the user's becomes a tar archive."""

import hashlib
import os
import shlex
import stat
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from slurmfault._base.errors import UsageError
from slurmfault._timeline.watches import exclusion

MOST_LEVELS = 100

_NEVER_COPIED = (".git", ".hg", ".tox", ".nox", ".*_cache", "__pycache__")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_PIECE = 1 << 20


class Entry(NamedTuple):
    header: tarfile.TarInfo
    source: Path | bytes


class Walk:
    """What a folder holds, without its history, its virtual environments and its caches.

    Of data, nothing is left out, and every link is followed that leads to a file or a new folder.
    """

    def __init__(
        self,
        root: Path,
        exclude: Sequence[str] = (),
        *,
        is_data: bool = False,
        skips: Callable[[str, Path], bool] = lambda name, path: False,
    ) -> None:
        self._root = root.resolve()
        self._unwanted = exclusion([] if is_data else [*_NEVER_COPIED, *exclude])
        self._is_data, self._skips = is_data, skips
        self.followed: dict[Path, Path] = {}
        """The links whose targets took their place."""
        self.environments: list[str] = []

    def entries(self, top: str = "") -> Iterator[Entry]:
        """With `top`, the root itself comes first, under that name."""
        try:
            if top:
                yield self._entry(top, self._root)
            if self._root.is_dir():
                yield from self._below([self._root], f"{top}/" if top else "")
        except OSError as error:
            raise unreadable(error) from None

    def _below(self, folders: list[Path], prefix: str) -> Iterator[Entry]:
        if len(folders) > MOST_LEVELS + 1:
            raise UsageError(
                f"{self._root} has folders more than {MOST_LEVELS} levels deep, which is too deep "
                f"to copy.\n  Leave them out with --exclude {shlex.quote(prefix.split('/')[0])}"
            )
        with os.scandir(folders[-1]) as listing:
            found = sorted(listing, key=lambda each: each.name)
        for listed in found:
            name, path = prefix + listed.name, folders[-1] / listed.name
            if self._unwanted.fullmatch(f"/{name}") or self._skips(name, path):
                continue
            if listed.is_file(follow_symlinks=False):
                yield self._entry(name, path)
                continue
            if path.is_symlink() and os.path.exists(path):
                target = path.resolve()
                is_a_loop = any(folder.is_relative_to(target) for folder in folders)
                # A link out of the folder would dangle in the cluster.
                if not is_a_loop and (self._is_data or not target.is_relative_to(self._root)):
                    self.followed[path], path = target, target
            if path.is_symlink():
                if not self._is_data:
                    yield self._entry(name, path)
            elif path.is_file():
                yield self._entry(name, path)
            elif not self._is_data and any(os.path.exists(path / m) for m in _ENVIRONMENT_MARKS):
                self.environments.append(name)
            elif path.is_dir():
                yield self._entry(name, path)
                yield from self._below([*folders, path], f"{name}/")

    def _entry(self, name: str, path: Path) -> Entry:
        header, status = tarfile.TarInfo(name), path.lstat()
        # An installed copy may be read-only, and data belongs to root in the cluster.
        header.mode = 0o755 if self._is_data else status.st_mode & 0o777 | 0o600
        header.mtime = status.st_mtime
        if stat.S_ISLNK(status.st_mode):
            header.type, header.linkname = tarfile.SYMTYPE, self._link_text(name, path)
        elif stat.S_ISDIR(status.st_mode):
            header.type, header.mode = tarfile.DIRTYPE, header.mode | 0o700
        else:
            header.size = status.st_size
        return Entry(header, path)

    def _link_text(self, name: str, path: Path) -> str:
        text = os.readlink(path)
        folder, target = (self._root / name).parent, Path(os.path.realpath(path))
        climbs = name.count("/") < text.split("/").count("..")
        names_this_machine = os.path.isabs(text) or climbs or folder != path.parent
        is_inside = target.is_relative_to(self._root)
        return os.path.relpath(target, folder) if names_this_machine and is_inside else text


def pieces(
    entries: Iterable[Entry], on_packed: Callable[[Entry, str], None] | None = None
) -> Iterator[bytes]:
    """The archive, which may be larger than the memory. `on_packed` gets each content's SHA-256."""
    for entry in entries:
        (header, source), hashed = entry, hashlib.sha256()
        if isinstance(source, bytes):
            header.size = len(source)
        yield header.tobuf()
        if header.size:
            for piece in [source] if isinstance(source, bytes) else _content(source, header.size):
                if on_packed:
                    hashed.update(piece)
                yield piece
            yield bytes(-header.size % tarfile.BLOCKSIZE)
        if on_packed:
            on_packed(entry, hashed.hexdigest())
    yield bytes(2 * tarfile.BLOCKSIZE)


def joined(small: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, in pieces that are worth a request."""
    waiting = bytearray()
    for piece in small:
        waiting += piece
        if len(waiting) >= _PIECE:
            yield bytes(waiting)
            waiting.clear()
    yield bytes(waiting)


def _content(path: Path, size: int) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while size and (piece := file.read(min(size, _PIECE))):
                size -= len(piece)
                yield piece
    except OSError as error:
        raise unreadable(error) from None
    if size:
        raise UsageError(f"{path} shrank while it was copied. Try again once it stays as it is.")


def unreadable(error: OSError) -> UsageError:
    return UsageError(f"Cannot copy {error.filename}: {error.strerror}. --exclude leaves it out.")
