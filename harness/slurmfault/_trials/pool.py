"""The clusters of a subject, which one run after another borrows."""

import contextlib
import threading
from collections.abc import Iterator

from slurmfault._base.errors import SlurmfaultError, UsageError
from slurmfault._cluster.instance import Instance
from slurmfault._site.site import Site
from slurmfault._trials.data import Data
from slurmfault._trials.request import Request


class ClusterPool:
    """They last until the outermost `with` block ends. Several threads may borrow at once."""

    def __init__(self, request: Request, slurm: str) -> None:
        self._slurm = slurm
        self._data = Data(request)
        self._lock = threading.Lock()
        self._idle: list[tuple[Instance, object]] = []
        self._busy: set[Instance] = set()
        self._users = 0
        self._turns: contextlib.AbstractContextManager[object] = contextlib.nullcontext()

    def __enter__(self) -> "ClusterPool":
        with self._lock:
            self._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users:
                return
            clusters = [*self._busy, *(cluster for cluster, _ in self._idle)]
            self._idle, self._busy = [], set()
        for cluster in clusters:
            _stop(cluster)
        self._data.remove()

    def limit(self, most: int) -> None:
        """From now on, further borrowers wait while that many clusters are busy."""
        self._turns = threading.Semaphore(most)

    @contextlib.contextmanager
    def borrowed(self, site: Site, fit: object = None) -> Iterator[Instance]:
        """A new cluster. With a `fit`, it may also be a reset one that had an equal fit."""
        with self._turns, self._borrowed(site, fit) as cluster:
            yield cluster

    @contextlib.contextmanager
    def _borrowed(self, site: Site, fit: object) -> Iterator[Instance]:
        with self._lock:
            self.require_open()
            cluster, fitted = self._idle.pop() if self._idle else (None, None)
        if cluster and fitted != fit:
            _stop(cluster)
        if not cluster or fitted != fit or not cluster.reset():
            cluster = Instance(site, self._slurm, self._data.volumes(site, self._slurm))
            cluster.start()
        try:
            with self._lock:
                self.require_open()
                self._busy.add(cluster)
            yield cluster
        except BaseException:
            _stop(cluster)
            raise
        finally:
            with self._lock:
                self._busy.discard(cluster)
        with self._lock:
            if is_kept := self._users and fit and not cluster.session.spoilt_by:
                self._idle.append((cluster, fit))
        if not is_kept:
            _stop(cluster)

    def require_open(self) -> None:
        if not self._users:
            raise UsageError("This check or audit has ended. Use it inside its `with` block.")


def _stop(cluster: Instance) -> None:
    with contextlib.suppress(SlurmfaultError):  # another thread may have stopped it
        cluster.stop()
