"""Calls that the harness only records. They are not held, and go to it in batches."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from agent import processes

from .timers import Timers
from .watches import Call

_BATCH_SECONDS = 0.01


class Notes:
    def __init__(self, timers: Timers, emit: Callable[[dict[str, Any]], None]) -> None:
        self.count = 0
        self._timers = timers
        self._emit = emit
        self._batch: list[tuple[object, ...]] = []
        self._callers: dict[int, tuple[int | None, str] | None] = {}  # by thread, for one batch

    def add(self, call: Call, is_done: bool) -> None:
        thread = call.request.pid
        if thread not in self._callers:  # now, since it may be gone when the batch is sent
            is_seen = not processes.has_unwatched_group(thread)
            self._callers[thread] = (processes.job_of(thread), call.command) if is_seen else None
            self._timers.ensure(_BATCH_SECONDS, self.send)
        if caller := self._callers[thread]:
            self.count += 1
            what = call.op, call.path, is_done, bool(call.log), call.details
            self._batch.append((time.monotonic(), *caller, *what))

    def send(self) -> None:
        if self._batch:
            self._emit({"event": "noted", "sent": time.monotonic(), "calls": self._batch})
        self._batch, self._callers = [], {}
