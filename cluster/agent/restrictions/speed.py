"""Make this host's jobs compute more slowly.

A process that is found running owes that time again, so many times over, and is stopped until it
has paid. A quota of processor time would depend on how many threads it has, and need a cgroup.
"""

from __future__ import annotations

import threading
import time
from collections import defaultdict

from agent import processes
from agent.restrictions.limit import Limit, impose
from agent.stops import Stop
from slurmfault._protocol.requests import SlowJobs

_LOOK = 0.02
_SECONDS_A_HIT = 0.1
_MOST_THREADS = 64


def _computes(pid: int) -> bool:
    threads = processes.threads(pid)[:_MOST_THREADS]
    return any(processes.status(thread).get("State", "").startswith("R") for thread in threads)


class _Speed(Limit):
    """Its value is in millionths of the usual speed."""

    def __init__(self) -> None:
        super().__init__()
        self._factor = 1.0
        self._computed: dict[int, float] = defaultdict(float)
        """By value, for how long processes were found running while a fault wanted that."""
        self._stop, self._is_lifted = Stop(), threading.Event()
        threading.Thread(target=self._slow_down, daemon=True).start()

    def hits(self, value: int) -> int:
        return int(self._computed[value] * (1e6 / value - 1) / _SECONDS_A_HIT)

    def enforce(self, value: int | None) -> None:
        if value:
            self._factor = 1e6 / value
        else:
            self._is_lifted.set()
            self._stop.end()

    def _slow_down(self) -> None:
        jobs: dict[int, int | None] = {}
        debts: dict[int, float] = {}
        last = time.monotonic()
        while not self._is_lifted.wait(_LOOK):
            jobs = {pid: jobs.get(pid) or processes.job_of(pid) for pid in processes.of_users()}
            debts = {pid: debts.get(pid, 0) for pid, job in jobs.items() if job}
            elapsed = -last + (last := time.monotonic())
            for pid in debts:
                if pid in self._stop.pids:
                    debts[pid] -= elapsed
                elif _computes(pid) and not processes.is_slurmstepd(pid):
                    debts[pid] += (self._factor - 1) * elapsed
                    for value in set(self.wanted.copy().values()):
                        self._computed[value] += elapsed
            owing = {pid for pid, debt in debts.items() if debt > 0 and processes.is_alive(pid)}
            self._stop.release(self._stop.pids - owing)
            self._stop.add(owing)


@SlowJobs.handler
def slow_jobs(request: SlowJobs) -> None:
    impose(request.key, _Speed, (), lambda _: round(1e6 / request.factor))
