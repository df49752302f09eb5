"""Large inputs, which are copied once and which every run reads from the same place."""

import os
import stat
import tarfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from slurmfault._base import progress
from slurmfault._base.errors import UsageError
from slurmfault._hosts import data_volume
from slurmfault._site.site import Site
from slurmfault._trials.request import Request

MOUNT = "/srv/data"
_PIECE = 1 << 20


def places(request: Request) -> dict[str, str]:
    """Where the hosts have the data, by the path under which the job looks for it."""
    return {path: f"{MOUNT}/{index}" for index, path in enumerate(request.data)}


class Data:
    """The copy is made when a cluster first needs it."""

    def __init__(self, request: Request) -> None:
        self._entries = [
            entry
            for path, place in places(request).items()
            for entry in _walk(request.source_of(path), os.path.basename(place), ())
        ]
        self._lock = threading.Lock()
        self._volume = ""

    def remove(self) -> None:
        with self._lock:
            if self._volume:
                data_volume.remove(self._volume)
            self._volume = ""

    def volumes(self, site: Site, slurm: str) -> Mapping[str, str]:
        """What a cluster is to mount, and where."""
        with self._lock:
            if self._entries and not self._volume:
                size = sum(entry.size for entry, _ in self._entries)
                with progress.task(f"copying {size / 1e6:,.0f} MB of data", total=size) as task:
                    self._volume = data_volume.create(self._archive(task), site, slurm)
            return {self._volume: MOUNT} if self._volume else {}

    def _archive(self, task: progress.Task) -> Iterator[bytes]:
        """In pieces, since it may be larger than the memory."""
        for entry, path in self._entries:
            yield entry.tobuf()
            if entry.size:
                for piece in _pieces(path, entry.size):
                    task.update("", done=task.done + len(piece), total=task.total)
                    yield piece
                yield bytes(-entry.size % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)


def _walk(
    path: Path, name: str, above: tuple[os.stat_result, ...]
) -> Iterator[tuple[tarfile.TarInfo, Path]]:
    """Links are followed, except for those that lead nowhere or in a circle."""
    if not os.path.exists(path):
        return
    try:
        entry, status = tarfile.TarInfo(name), path.stat()
        entry.mtime, entry.mode = int(status.st_mtime), 0o755
        if stat.S_ISREG(status.st_mode):
            entry.size = status.st_size
            yield entry, path
        elif path.is_dir() and not any(os.path.samestat(status, each) for each in above):
            entry.type = tarfile.DIRTYPE
            yield entry, path
            for child in sorted(path.iterdir()):
                yield from _walk(child, f"{name}/{child.name}", (*above, status))
    except OSError as error:
        raise _unreadable(path, error) from None


def _pieces(path: Path, size: int) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while size and (piece := file.read(min(size, _PIECE))):
                size -= len(piece)
                yield piece
    except OSError as error:
        raise _unreadable(path, error) from None
    if size:
        raise UsageError(f"{path} shrank while it was copied. --data is for files that stay as is.")


def _unreadable(path: Path, error: OSError) -> UsageError:
    return UsageError(f"Cannot copy {path} for --data: {error.strerror}.")
