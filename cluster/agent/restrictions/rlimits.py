"""Lower the soft `ulimit` of a job's processes, and give each its own value back."""

from __future__ import annotations

import re
import resource
import sys

from agent import processes
from agent.commands import system
from agent.restrictions.limit import Limit, impose
from slurmfault._protocol.requests import LimitResource

_ROWS = {"nofile": "Max open files", "nproc": "Max processes"}


class _SoftLimit(Limit):
    job: int

    def __init__(self, job: int, name: str) -> None:
        super().__init__()
        self.job = job
        self._name = name
        self._imposed: set[int] = set()
        self._own: dict[int, int] = {}
        """By process, the limit that it would have without the faults."""
        self._given: dict[int, int] = {}

    def hits(self, value: int) -> int:
        return int(any(value < own for own in self._own.values()))

    def enforce(self, value: int | None) -> None:
        tried: set[int] = set()
        # A process that is born meanwhile may inherit the old limit.
        while new := sorted(set(processes.of_job(self.job)) - tried):
            tried.update(new)
            if not [pid for pid in new if self._adjust(pid, value)]:
                break
        self._imposed |= {value} if value else set()

    def _adjust(self, pid: int, value: int | None) -> bool:
        row = re.search(rf"{_ROWS[self._name]} +(\w+)", processes.read(pid, "limits"))
        if not row:
            return False
        current = int(row[1]) if row[1].isdigit() else sys.maxsize
        if pid not in self._given and current in self._imposed:
            self._own[pid] = self._inherited(pid)
        elif current != self._given.get(pid):  # it has set the limit itself
            self._own[pid] = current
        self._given[pid] = wanted = min(self._own[pid], value or sys.maxsize)
        if wanted != current:
            self._set(pid, wanted)
        return wanted != current

    def _inherited(self, pid: int) -> int:
        """What it would have got from its ancestors, or through srun from the job's script."""
        while pid and pid not in self._own:
            pid = processes.parent_of(pid)
        usual = resource.getrlimit(getattr(resource, f"RLIMIT_{self._name.upper()}"))[0]
        return self._own.get(pid) or next(iter(self._own.values()), usual % (sys.maxsize + 1))

    def _set(self, pid: int, value: int) -> None:
        status = processes.status(pid)
        uid, gid = (status.get(kind, "0").split()[0] for kind in ("Uid", "Gid"))
        # Root would need CAP_SYS_RESOURCE for another user's process; the owner needs nothing.
        as_owner = ["setpriv", "--reuid", uid, "--regid", gid, "--clear-groups"]
        soft = "unlimited" if value == sys.maxsize else value
        try:
            system(*as_owner, "prlimit", "--pid", str(pid), f"--{self._name}={soft}:")
        except RuntimeError:
            if processes.is_alive(pid):
                raise


@LimitResource.handler
def limit_resource(request: LimitResource) -> None:
    impose(request.key, _SoftLimit, (request.job, request.name), lambda _: request.value)
