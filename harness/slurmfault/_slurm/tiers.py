"""Let the hidden job preempt on a site whose tiers of partitions only order the queue.

Slurm preempts by tier or not at all, so there each partition that another outranks has
PreemptMode=OFF. While that is lifted, every partition is down, so that only the hidden job
can preempt.
"""

import threading
from collections import Counter
from collections.abc import Callable

from slurmfault._site import preemption
from slurmfault._site.site import Site


class Tiers:
    def __init__(self, site: Site, run: Callable[..., str]) -> None:
        self._site = site
        self._run = run
        self._lock = threading.Lock()
        self._openings = Counter[str]()
        self._paused: list[str] = []

    def open(self, partition: str) -> Callable[[], None]:
        """Make a partition's jobs preemptable. Returns what undoes that, however often called."""
        if partition not in preemption.shielded_partitions(self._site):
            return lambda: None
        with self._lock:
            if not self._openings:
                rows = self._run("sinfo", "--all", "--noheader", "--format=%R %a").splitlines()
                up = (name for name, state in map(str.split, rows) if state == "up")
                self._paused = [name for name in up if name != preemption.PREEMPTOR]
                for name in self._paused:
                    self._update(name, "State=DOWN")
            self._openings[partition] += 1
            self._update(partition, f"PreemptMode={self._site.preempt_mode.upper()}")
        closed = threading.Lock()
        return lambda: self._close(partition) if closed.acquire(blocking=False) else None

    def _close(self, partition: str) -> None:
        with self._lock:
            self._openings -= Counter([partition])
            if partition not in self._openings:
                self._update(partition, "PreemptMode=OFF")
            if not self._openings:
                for name in self._paused:
                    self._update(name, "State=UP")

    def _update(self, partition: str, setting: str) -> None:
        self._run("scontrol", "update", f"PartitionName={partition}", setting)
