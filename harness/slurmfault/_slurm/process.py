"""A command that runs while the test goes on."""

import contextlib
import threading
from collections.abc import Callable

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import DeadlineExceeded
from slurmfault._base.signals import signal_number
from slurmfault._base.validate import require_seconds, require_text
from slurmfault._hosts.host import AgentError
from slurmfault._hosts.program import Program
from slurmfault._slurm.job import last_lines
from slurmfault._slurm.tracker import Tracker

_KEPT_AT_EACH_END = 8 << 20
# A fault that fails in the background does not wake this wait, so it looks that often.
_LOOK_FOR_ERRORS = 0.25


class Process:
    """What `Cluster.start` gives. The command lives until it ends, or the test does."""

    def __init__(self, command: str, program: Program, tracker: Tracker) -> None:
        self._command = command
        self._program = program
        self._tracker = tracker
        self._changed = threading.Condition()
        self._kept = bytearray()
        self._left_out = 0
        self._returncode: int | None = None
        self._is_lost = False
        threading.Thread(target=self._follow, name="slurmfault process", daemon=True).start()

    def __repr__(self) -> str:
        state = "running" if self._returncode is None else f"exit {self._returncode}"
        return f"<Process {self._command[:60]!r}: {state}>"

    @property
    def output(self) -> str:
        """What it has printed so far, on both streams, in order. Past 16 MB it loses its middle."""
        with self._changed:
            gap = f"\n[slurmfault: {self._left_out} bytes left out]\n".encode() * bool(
                self._left_out
            )
            whole = self._kept[:_KEPT_AT_EACH_END] + gap + self._kept[_KEPT_AT_EACH_END:]
        return whole.decode(errors="replace")

    @property
    def returncode(self) -> int | None:
        """None while it runs. After a signal it is that signal's number, negated."""
        return self._returncode

    def wait(self, *, timeout: float = 120) -> "Process":
        """Return this process once it has ended. `DeadlineExceeded` leaves it running."""
        __tracebackhide__ = True
        return self._wait("end", lambda: self._returncode is not None, timeout)

    def wait_for(self, *, output: str, timeout: float = 120) -> "Process":
        """Return this process once it has printed `output`.

        Raises `DeadlineExceeded` at the timeout, or as soon as it has ended without.
        """
        __tracebackhide__ = True
        require_text("output", output)
        wanted = output.encode(errors="surrogateescape")
        return self._wait(f"print {output!r}", lambda: wanted in self._kept, timeout)

    def kill(self, signal: str | int = "KILL") -> None:
        """Signal it and its children, as a terminal does. Safe to call after it has ended."""
        __tracebackhide__ = True
        self._program.signal(signal_number(signal))

    def _wait(self, goal: str, is_reached: Callable[[], bool], timeout: float) -> "Process":
        __tracebackhide__ = True
        require_seconds("timeout", timeout)
        deadline = Deadline(timeout)
        while True:
            with self._changed:
                reached, has_ended = is_reached(), self._returncode is not None or self._is_lost
                is_over = reached or has_ended or deadline.passed
                if not is_over:
                    self._changed.wait(min(_LOOK_FOR_ERRORS, deadline.remaining))
            self._tracker.on_wait(reached)
            if reached:
                return self
            if is_over:
                why = "before it ended" if has_ended else f"in {deadline.seconds:g} s, and runs on"
                raise DeadlineExceeded(
                    f"{self._command[:200]!r} did not {goal} {why}.\n"
                    f"  The end of its output:{last_lines(self.output, 10)}"
                )

    def _follow(self) -> None:
        with contextlib.suppress(AgentError):  # its cluster is gone
            for collected in self._program.output():
                with self._changed:
                    self._kept += collected.stdout
                    if len(self._kept) > 3 * _KEPT_AT_EACH_END:
                        self._left_out += len(self._kept) - 2 * _KEPT_AT_EACH_END
                        del self._kept[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
                    self._returncode = collected.returncode
                    self._changed.notify_all()
        with self._changed:
            self._is_lost = True
            self._changed.notify_all()
