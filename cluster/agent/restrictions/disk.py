"""Fill a host's own scratch space, by shrinking its tmpfs."""

from __future__ import annotations

import os
from pathlib import Path

from agent.commands import system
from agent.restrictions.limit import Limit, impose
from slurmfault._protocol.requests import FillDisk


class _Size(Limit):
    def __init__(self, directory: str) -> None:
        super().__init__()
        self._directory = directory
        self._filler = Path(directory, ".slurmfault")
        self._filler.write_bytes(b"x")  # a size of zero would mean no limit
        usage = os.statvfs(directory)
        self._own = usage.f_blocks * usage.f_frsize

    def used(self) -> int:
        usage = os.statvfs(self._directory)
        return (usage.f_blocks - usage.f_bfree) * usage.f_frsize

    def hits(self, value: int) -> int:
        return int(value < self._own)

    def enforce(self, value: int | None) -> None:
        size = min(self._own, value or self._own)
        system("mount", "--options-mode", "ignore", "-o", f"remount,size={size}", self._directory)
        if value is None:
            self._filler.unlink(missing_ok=True)


@FillDisk.handler
def fill_disk(request: FillDisk) -> None:
    impose(request.key, _Size, (request.directory,), lambda size: size.used() + request.free)
