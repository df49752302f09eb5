"""Follow one test's jobs through their attempts."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import UsageError
from slurmfault._hosts.host import AgentError
from slurmfault._hosts.hosts import VOLUME, Hosts
from slurmfault._slurm import records
from slurmfault._slurm.config import PREEMPTOR_PARTITION
from slurmfault._slurm.control import CommandFailed, Control
from slurmfault._slurm.records import FINAL_STATES, Record

# Endings and opened logs wake a waiter at once. Slurm announces no other change.
_POLL = 0.25
_POLL_WHILE_COMPLETING = 0.02
_KEPT_AFTER_CLOSE = 64 << 20


class Tracker:
    """Joins squeue's present with the completion log's past, and with each attempt's output."""

    def __init__(
        self, hosts: Hosts, control: Control, *, first_number: int, note: Callable[..., None]
    ) -> None:
        self.settle: Callable[[bool], None] = lambda finished: None
        """Called while waiting, to raise a fault's error; with True once the wait is over."""
        self._hosts = hosts
        self._control = control
        self._first_number = first_number
        self._note = note
        self._changed = threading.Condition()
        self._changes = 0
        self._refreshing = threading.Lock()
        self._unparsed = b""
        self._latest: dict[str, Record] = {}
        self._endings: defaultdict[str, list[Record]] = defaultdict(list)
        self._ended: defaultdict[int, int] = defaultdict(int)
        self._last_ending: dict[str, Record] = {}
        self._preempted: set[tuple[str, int]] = set()
        self._logs: defaultdict[int, dict[str, None]] = defaultdict(dict)
        self._kept: dict[str, str | None] | None = None

    def completions(self, data: bytes) -> None:
        """Take the next bytes of slurmctld's completion log."""
        self._unparsed += data
        while end := records.END_OF_ENDING.search(self._unparsed):
            text, self._unparsed = self._unparsed[: end.end()], self._unparsed[end.end() :]
            ending = records.parse_ending(text.decode(errors="replace"))
            if ending and self._is_ours(ending) and ending.state != "RESIZING":
                with self._changed:
                    self._add_ending(ending)
                    self._announce()

    def _add_ending(self, ending: Record) -> None:
        earlier = self._endings[ending.id]
        self._last_ending[ending.id] = ending
        # Slurm also logs the cancelling of a job that waits, and the requeue of one that ended.
        waited = bool(earlier) and ending.state == "CANCELLED" and ending.start == ending.end
        repeated = bool(earlier) and ending.start == earlier[-1].start
        if ending.nodes and not waited and not repeated:
            earlier.append(ending)
            self._ended[ending.number] += 1
        self._note("end", f"job {ending.id} ends {ending.state}", job=ending.number)

    def log_opened(self, number: int, host: str, path: str) -> str:
        """Slurm is opening a job's log. Returns the file in which to record what it writes."""
        with self._changed:
            self._logs[number][path] = None
            self._note("log", f"job {number} opens {path}", job=number, host=host)
            self._announce()
            return self.record_of(number, self._ended[number])

    @staticmethod
    def record_of(number: int, attempt: int) -> str:
        return f"{VOLUME}/records/{number}.{attempt}"

    def _announce(self) -> None:
        self._changes += 1
        self._changed.notify_all()

    def _is_ours(self, record: Record) -> bool:
        return record.number >= self._first_number and record.partition != PREEMPTOR_PARTITION

    def refresh(self) -> None:
        """Ask the controller. While it cannot answer, its last word stands."""
        if self._kept is not None or self._control.is_away:
            return
        with self._refreshing, contextlib.suppress(CommandFailed):
            with self._changed:
                ended_before = dict(self._last_ending)
            rows = {row.id: row for row in self._control.queue() if self._is_ours(row)}
            with self._changed:
                self._latest = {**ended_before, **rows}  # Slurm forgets a job after MinJobAge
                self._preempted |= {(r.id, r.start) for r in rows.values() if r.preempted}

    def watch(self, deadline: Deadline) -> Iterator[None]:
        """Refresh and yield, now and whenever something may have changed, until the deadline."""
        while True:
            changes, began = self._changes, time.monotonic()
            self.refresh()
            yield
            if deadline.passed:
                return
            # A long queue takes long to list, and listing it must leave the jobs some processor.
            time.sleep(min(2 * (time.monotonic() - began), 1) if len(self._latest) > 50 else 0)
            completing = any(record.state == "COMPLETING" for record in self._latest.values())
            pause = _POLL_WHILE_COMPLETING if completing else _POLL
            with self._changed:
                if self._changes == changes:
                    self._changed.wait(min(pause, deadline.remaining))

    def job_ids(self) -> list[str]:
        """One id for each submission, oldest first."""
        return sorted({name.partition("_")[0] for name in self._latest}, key=int)

    def records(self, job: str) -> list[Record]:
        """The latest of a plain job or a task; of all its tasks for an array."""
        latest = self._latest
        if "_" in job:
            return [latest[job]] if job in latest else []
        tasks = [record for name, record in latest.items() if name.startswith(f"{job}_")]
        tasks.sort(key=lambda record: int(record.id.partition("_")[2]))
        return tasks or ([latest[job]] if job in latest else [])

    def id_of(self, number: int) -> str | None:
        started = (r for r in self._latest.values() if r.number == number and r.nodes)
        return next((record.id for record in started), None)

    def is_final(self, record: Record) -> bool:
        """Whether Slurm will not run it again, and the end of its last attempt has reached us."""
        if record.state not in FINAL_STATES:
            return False
        ending = self._last_ending.get(record.id)
        return not record.nodes or (ending is not None and ending.start >= record.start)

    def attempts(self, record: Record) -> list[Record]:
        with self._changed:
            found = list(self._endings.get(record.id, ()))
            if record.is_on_nodes and not (found and found[-1].start >= record.start):
                found.append(record)
            return [
                replace(r, preempted=r.state == "PREEMPTED" or (r.id, r.start) in self._preempted)
                for r in found
            ]

    def has_ended(self, attempt: Record) -> bool:
        return any(ending.start >= attempt.start for ending in self._endings.get(attempt.id, ()))

    def logs_of(self, number: int) -> list[str]:
        with self._changed:
            return list(self._logs.get(number, ()))

    def read(self, path: str) -> str | None:
        """A log or a record, or None if there is no such file."""
        if self._kept is not None:
            if path not in self._kept:
                raise UsageError("This job's cluster is gone. Read its output before that.")
            return self._kept[path]
        try:
            data: bytes = self._hosts.controller.call("read", path=path, abridged=True)["data"]
        except AgentError as error:
            if error.errno is None:
                raise
            return None
        return data.decode(errors="replace")

    def close(self, *, keep_output: bool) -> None:
        """Stop following. With `keep_output`, jobs can still be read after the cluster is gone."""
        if self._kept is not None:
            return
        kept: dict[str, str | None] = {}
        if keep_output:
            self.refresh()
            room = _KEPT_AFTER_CLOSE
            for record in self._latest.values():
                attempts = range(len(self.attempts(record)))
                paths = [self.record_of(record.number, index) for index in attempts]
                for path in paths + self.logs_of(record.number):
                    if room > 0:
                        kept[path] = self.read(path)
                        room -= len(kept[path] or "")
        self._kept = kept
