"""Calls that the harness only records. They are not held, and go to it in batches."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from agent import processes

from . import callers
from .timers import Timers

_BATCH_SECONDS = 0.02


class Notes:
    def __init__(self, timers: Timers, emit: Callable[[dict[str, Any]], None]) -> None:
        self.count = 0
        self._timers = timers
        self._emit = emit
        self._batch: list[tuple[object, ...]] = []
        self._callers: dict[int, tuple[int | None, str] | None] = {}  # by thread, for one batch

    def identify(self, thread: int) -> tuple[int | None, str] | None:
        """Return its job and its program. Ask while it waits, since it may be gone soon after."""
        if thread not in self._callers:
            is_seen = not processes.has_unwatched_group(thread)
            found = (processes.job_of(thread), callers.command(thread)) if is_seen else None
            self._callers[thread] = found
            self._timers.ensure(_BATCH_SECONDS, self.send)
        return self._callers[thread]

    def add(self, thread: int, what: tuple[object, ...]) -> None:
        if caller := self.identify(thread):
            self.count += 1
            self._batch.append((time.monotonic(), *caller, *what))

    def send(self) -> None:
        if self._batch:
            self._emit({"event": "noted", "sent": time.monotonic(), "calls": self._batch})
        self._batch, self._callers = [], {}
