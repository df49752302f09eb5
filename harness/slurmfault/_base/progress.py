"""Tell the user how slow work is going: a bar on a terminal, and plain lines anywhere else.

All of it goes to standard error.
"""

import functools
import logging
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import STDOUT
from typing import IO, Any, cast

from tqdm import tqdm

from slurmfault._base.deadline import SLOW_STEP, Deadline
from slurmfault._base.secrets import without_credentials
from slurmfault._base.text import printable, without_escapes

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 20
_COUNT = re.compile(r"\[(\d+)/(\d+)\] ")
_WITH_TOTAL = "  {percentage:3.0f}% |{bar:20}| {elapsed}{postfix}"
_WITHOUT_TOTAL = "  {elapsed}{postfix}"

# tqdm's own lock is a semaphore of multiprocessing, which would fix the user's start method.
_Bar: "type[tqdm[None]]" = type("_Bar", (tqdm,), {"monitor_interval": 0})
_Bar.set_lock(threading.RLock())


def say(message: str) -> None:
    """Print one line, above any bars."""
    _Bar.write(f"slurmfault: {without_credentials(message)}", file=sys.stderr)
    sys.stderr.flush()


class Task:
    """How far some work has come. Any thread may update it, as often as it likes."""

    def __init__(self, total: float | None = None) -> None:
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

    def run(
        self,
        command: Sequence[str | Path],
        *,
        stdin: str = "",
        hide: Callable[[str], str] = without_credentials,
        **options: Any,
    ) -> tuple[int, list[str]]:
        """Run a program, show and log its lines as they come, and return its status and them.

        A line that starts like `[3/9] ` moves the bar. `options` go to `subprocess.Popen`; if
        they send the standard output elsewhere, the lines are those of standard error. `hide`
        takes the credentials out of each.
        """
        pipe, lines = subprocess.PIPE, []
        options |= {"stderr": pipe} if "stdout" in options else {"stdout": pipe, "stderr": STDOUT}
        with subprocess.Popen(command, stdin=pipe, errors="replace", **options) as process:
            deadline = Deadline(SLOW_STEP)
            killer = threading.Timer(deadline.seconds, process.kill)
            killer.daemon = True
            killer.start()
            try:
                with suppress(BrokenPipeError), cast(IO[str], process.stdin) as to_program:
                    to_program.write(stdin)
                for line in process.stdout or process.stderr or ():
                    lines.append(hide(without_escapes(line).rstrip()))
                    self._show(lines[-1])
            except BaseException:
                process.kill()
                raise
            finally:
                killer.cancel()
        if process.returncode and deadline.passed:
            lines.append(f"It had not ended after {deadline.seconds:g} s, and was killed.")
        return process.returncode, lines

    def _show(self, line: str) -> None:
        _log.debug("%s", line)
        if count := _COUNT.match(line):
            self.update(line[count.end() :], done=int(count[1]), total=int(count[2]))
        elif line:
            self.update(line.strip())


@contextmanager
def task(title: str, *, total: float | None = None) -> Iterator[Task]:
    """Show the work of this block under a title such as "installing julia"."""
    state, ended = Task(total), threading.Event()
    title = printable(title)
    say(title)
    show = _show_bar if sys.stderr.isatty() else functools.partial(_show_lines, title)
    display = threading.Thread(target=show, args=(state, ended), daemon=True)
    display.start()
    try:
        yield state
    finally:
        ended.set()
        display.join()


def _show_bar(state: Task, ended: threading.Event) -> None:
    with _Bar(bar_format=_WITHOUT_TOTAL, leave=False, dynamic_ncols=True) as bar:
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
