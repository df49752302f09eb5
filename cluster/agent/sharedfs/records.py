"""Copies of what jobs write to their logs, which outlive the logs' truncation."""

from __future__ import annotations

import os

from . import callers, linux, wire
from .capacity import exclusively

_LIMIT = 16 << 20
_KEPT_START = 8 << 20
_KEPT_END = 4 << 20
_GAP = b"\n[slurmfault: the middle of this output was too long to keep]\n"


class Record:
    """A file of bounded size, to which several hosts may append."""

    def __init__(self, path: str) -> None:
        self.path = path
        linux.create_as(0, 0)
        umask = os.umask(0o022)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        finally:
            os.umask(umask)
        self._fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o644)

    def append(self, data: wire.Data) -> None:
        with exclusively(self._fd):
            os.write(self._fd, data)
            size = os.fstat(self._fd).st_size
            if size > _LIMIT:
                end = os.pread(self._fd, _KEPT_END, size - _KEPT_END)
                os.ftruncate(self._fd, _KEPT_START)
                os.writev(self._fd, (_GAP, end))

    def close(self) -> None:
        os.close(self._fd)


class Log:
    """The records of one log, which the tasks of an array or several jobs may share."""

    latest: Record

    def __init__(self) -> None:
        self._by_path: dict[str, Record] = {}
        self._by_job: dict[bytes, Record] = {}

    def add(self, path: str, opener: int) -> Record:
        if path not in self._by_path:
            self._by_path[path] = Record(path)
        self.latest = self._by_job[callers.job(opener)] = self._by_path[path]
        return self.latest

    def record_for(self, writer: int) -> Record:
        """For a job that has opened its log again, as `> /dev/stderr` does."""
        return self._by_job.get(callers.job(writer), self.latest)

    def close(self) -> None:
        for record in self._by_path.values():
            record.close()
