"""Work that is due later."""

from __future__ import annotations

import heapq
import itertools
import threading
import time
from collections.abc import Callable


class Timers:
    """Runs callbacks with the daemon's lock held, and sleeps while none is due."""

    def __init__(self, lock: threading.Lock) -> None:
        self._changed = threading.Condition(lock)
        self._queue: list[tuple[float, int, Callable[[], None]]] = []
        self._pending: set[Callable[[], None]] = set()
        self._order = itertools.count()

    def ensure(self, delay: float, callback: Callable[[], None]) -> None:
        """Call `callback` after `delay` seconds, unless a call to it is already pending."""
        if callback not in self._pending:
            self._pending.add(callback)
            heapq.heappush(self._queue, (time.monotonic() + delay, next(self._order), callback))
            self._changed.notify()

    def run(self) -> None:
        with self._changed:
            while True:
                delay = self._queue[0][0] - time.monotonic() if self._queue else None
                if delay is None or delay > 0:
                    self._changed.wait(delay)
                else:
                    callback = heapq.heappop(self._queue)[2]
                    self._pending.remove(callback)
                    callback()
