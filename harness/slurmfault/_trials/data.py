"""Large inputs, which are copied once and which every run reads from the same place."""

import os
import threading
from collections.abc import Iterator, Mapping

from slurmfault._base import progress
from slurmfault._cluster import packing
from slurmfault._hosts import data_volume
from slurmfault._site.site import Site
from slurmfault._trials.request import Request

MOUNT = "/srv/data"


def places(request: Request) -> dict[str, str]:
    """Where the hosts have the data, by the path under which the job looks for it."""
    return {path: f"{MOUNT}/{index}" for index, path in enumerate(request.data)}


class Data:
    """The copy is made when a cluster first needs it."""

    def __init__(self, request: Request) -> None:
        self._request = request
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
            if self._request.data and not self._volume:
                self._volume = data_volume.create(self._archive(), site, slurm)
            return {self._volume: MOUNT} if self._volume else {}

    def _archive(self) -> Iterator[bytes]:
        entries: list[packing.Entry] = []
        for path, place in places(self._request).items():
            walk = packing.Walk(self._request.source_of(path), is_data=True)
            entries += walk.entries(os.path.basename(place))
        size = sum(entry.header.size for entry in entries)
        with progress.task(f"copying {size / 1e6:,.0f} MB of data", total=size) as task:
            for piece in packing.pieces(entries):
                task.update("", done=min(size, task.done + len(piece)), total=size)
                yield piece
