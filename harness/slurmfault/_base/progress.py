"""Tell the user how slow work is going: a bar on a terminal, and plain lines anywhere else.

All of it goes to standard error.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from slurmfault._base.text import printable

_SECONDS_BETWEEN_LINES = 20
_WITH_TOTAL = "{desc} {percentage:3.0f}% |{bar:20}| {elapsed}{postfix}"
_WITHOUT_TOTAL = "{desc} {elapsed}{postfix}"

# tqdm's own lock is a semaphore of multiprocessing, which would fix the user's start method.
_Bar: "type[tqdm[None]]" = type("_Bar", (tqdm,), {"monitor_interval": 0})
_Bar.set_lock(threading.RLock())


def say(message: str) -> None:
    """Print one line, above any bars."""
    _Bar.write(f"slurmfault: {message}", file=sys.stderr)
    sys.stderr.flush()


class Task:
    """How far some work has come. Any thread may update it, as often as it likes."""

    def __init__(self, total: float | None) -> None:
        self._lock = threading.Lock()
        self.done: float = 0
        self.total = total
        self.detail = ""

    def update(self, detail: str, *, done: float = 0, total: float | None = None) -> None:
        """Say what is happening now. Without a total, only the time taken is shown beside it."""
        with self._lock:
            self.detail, self.done, self.total = printable(detail), done, total

    def advance(self, detail: str = "") -> None:
        """Count one more of the total."""
        with self._lock:
            self.detail, self.done = printable(detail), self.done + 1


@contextmanager
def task(title: str, *, total: float | None = None) -> Iterator[Task]:
    """Show the work of this block under a title such as "installing julia"."""
    state, ended = Task(total), threading.Event()
    title = printable(title)
    say(title)
    show = _show_bar if sys.stderr.isatty() else _show_lines
    display = threading.Thread(target=show, args=(title, state, ended), daemon=True)
    display.start()
    try:
        yield state
    finally:
        ended.set()
        display.join()


def _show_bar(title: str, state: Task, ended: threading.Event) -> None:
    with _Bar(desc=" ", bar_format=_WITHOUT_TOTAL, leave=False, dynamic_ncols=True) as bar:
        while not ended.wait(0.2):
            bar.n, bar.total = state.done, state.total
            bar.bar_format = _WITH_TOTAL if bar.total else _WITHOUT_TOTAL
            bar.set_postfix_str(state.detail)


def _show_lines(title: str, state: Task, ended: threading.Event) -> None:
    start = time.monotonic()
    while not ended.wait(_SECONDS_BETWEEN_LINES):
        share = f"{state.done / total:.0%}" if (total := state.total) else ""
        parts = (_Bar.format_interval(time.monotonic() - start), share, state.detail)
        say(f"{title}: {', '.join(filter(None, parts))}")
