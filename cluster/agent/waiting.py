"""The deadline of each wait that a request makes, and for which it gives no `timeout`."""

from __future__ import annotations

import os
import time
from typing import Callable

# The harness sets it below its own patience with a request, so that the error names the cause.
PATIENCE = float(os.environ.get("SLURMFAULT_PATIENCE", "90"))
_POLL = 0.002


def overdue(what: str) -> TimeoutError:
    return TimeoutError(f"waited {PATIENCE:g} s for {what}")


def poll(is_done: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_done():
        if time.monotonic() > deadline:
            raise overdue(what)
        time.sleep(_POLL)
