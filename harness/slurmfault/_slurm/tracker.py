"""Follow one test's jobs through their attempts."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import UsageError
from slurmfault._hosts.host import AgentError
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.paths import RECORDS
from slurmfault._protocol.requests import Read
from slurmfault._site.preemption import PREEMPTOR
from slurmfault._slurm import records
from slurmfault._slurm.control import CommandFailed, Control
from slurmfault._slurm.journal import Journal
from slurmfault._slurm.records import FINAL_STATES, Record
from slurmfault._slurm.transitions import Transition, Transitions

# Endings and opened logs wake a waiter at once. Slurm announces no other change.
_POLL = 0.25
# Most jobs complete at once. One that was signalled takes a second or two, and a poll costs 15 ms.
_POLLS_WHILE_COMPLETING = (0.02, 0.02, 0.04, 0.06, 0.1)
_KEPT_AFTER_CLOSE = 64 << 20


class TestEnded(UsageError):
    """A wait was still going on when its cluster was reset or removed."""

    __test__ = False


class Tracker:
    """Joins squeue's present with the completion log's past, and with each attempt's output."""

    def __init__(self, hosts: Hosts, control: Control, journal: Journal, first_number: int) -> None:
        self.on_wait: Callable[[bool], None] = lambda finished: None
        """Called while waiting, to raise a fault's error; with True once the wait is over."""
        self.take_shortcuts: Callable[..., None] = lambda jobs, deadline, requeues=True: None
        """`Shortcuts.take`, for whoever waits for jobs on the test's behalf."""
        self.on_node_failure: Callable[[Record], None] = lambda ending: None
        self.journal = journal
        self.transitions = Transitions()
        self._hosts = hosts
        self._control = control
        self._first_number = first_number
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
        self._arrays: dict[str, dict[str, Record]] = {}
        """By array, each task as it is if Slurm knows nothing of it: cancelled while it waited."""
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
            self.transitions.saw(ending, self._ended[ending.number])
            self._ended[ending.number] += 1
        elif not repeated:
            self.transitions.saw(replace(ending, nodes=()), self._ended[ending.number])
        self.journal.note("end", f"job {ending.id} ends {ending.state}", job=ending.number)
        if ending.state == "NODE_FAIL":
            self.on_node_failure(ending)

    def log_opened(self, number: int, host: str, path: str) -> str:
        """Slurm is opening a job's log. Returns the file in which to record what it writes."""
        with self._changed:
            self._logs[number][path] = None
            self.journal.note("log", f"job {number} opens {path}", job=number, host=host)
            self._announce()
            return self.record_of(number, self._ended[number])

    def launching(self, number: int) -> Transition:
        """Slurm is launching a task. Returns the job's start, which a poll may have seen first."""
        with self._changed:
            return self.transitions.enter(number, self._ended[number], "RUNNING")

    def highest_number(self) -> int:
        """Of all the jobs that were seen, whether or not Slurm has forgotten them since."""
        with self._changed:
            return max([0, *self._ended, *(record.number for record in self._latest.values())])

    def attempts_ended(self, number: int) -> int:
        return self._ended[number]

    @staticmethod
    def record_of(number: int, attempt: int) -> str:
        return f"{RECORDS}/{number}.{attempt}"

    def wake(self) -> None:
        """Make every `watch` yield now."""
        with self._changed:
            self._announce()

    def _announce(self) -> None:
        self._changes += 1
        self._changed.notify_all()

    def _is_ours(self, record: Record) -> bool:
        return record.number >= self._first_number and record.partition != PREEMPTOR

    def refresh(self) -> None:
        """Ask the controller. While it cannot answer, its last word stands."""
        if self._kept is not None or self._control.is_away:
            return
        with self._refreshing, contextlib.suppress(CommandFailed):
            with self._changed:
                ended_before = dict(self._last_ending)
            rows = {row.id: row for row in self._control.queue() if self._is_ours(row)}
            with self._changed:
                # Slurm forgets a job after MinJobAge.
                self._latest = self._cancelled_tasks(rows.values()) | ended_before | rows
                self._preempted |= {(r.id, r.start) for r in rows.values() if r.preempted}
                for row in rows.values():
                    self._note_state(row)

    def _cancelled_tasks(self, rows: Iterable[Record]) -> dict[str, Record]:
        for row in rows:
            if row.array and row.submission not in self._arrays:
                names = (f"{row.submission}_{i}" for i in records.array_indices(row.array))
                never_ran = replace(row, state="CANCELLED", nodes=(), reason="", preempted=False)
                number = int(row.submission)
                self._arrays[row.submission] = {
                    name: replace(never_ran, id=name, number=number) for name in names
                }
        return {name: task for tasks in self._arrays.values() for name, task in tasks.items()}

    def _note_state(self, row: Record) -> None:
        """Endings give the final states. A row may be older than the last of them."""
        ended, is_over = self._ended[row.number], self.has_ended(row)
        if row.state == "COMPLETING":
            self.transitions.enter(row.number, ended - is_over, row.state)
        elif row.state not in FINAL_STATES and not (row.is_on_nodes and is_over):
            self.transitions.saw(row, ended)

    def watch(self, deadline: Deadline) -> Iterator[None]:
        """Refresh and yield, now and whenever something may have changed, until the deadline."""
        completing_polls = 0
        while True:
            changes, began = self._changes, time.monotonic()
            self.refresh()
            yield
            if self._kept is not None:
                raise TestEnded("This job's cluster is gone, so nothing more will happen to it.")
            if deadline.passed:
                return
            # A long queue takes long to list, and listing it must leave the jobs some processor.
            time.sleep(min(2 * (time.monotonic() - began), 1) if len(self._latest) > 50 else 0)
            completing = any(record.state == "COMPLETING" for record in self._latest.values())
            completing_polls = completing_polls + 1 if completing else 0
            pause = _POLLS_WHILE_COMPLETING[:completing_polls][-1] if completing else _POLL
            with self._changed:
                if self._changes == changes:
                    self._changed.wait(min(pause, deadline.remaining))

    def job_ids(self) -> list[str]:
        """One id for each submission, oldest first."""
        return sorted({record.submission for record in self._latest.values()}, key=int)

    def records(self, job: str) -> list[Record]:
        """The latest of a plain job or a task; of all its tasks for an array."""
        latest = self._latest
        if "_" in job:
            return [latest[job]] if job in latest else []
        tasks = [record for name, record in latest.items() if name.startswith(f"{job}_")]
        tasks.sort(key=lambda record: int(record.id.partition("_")[2]))
        return tasks or ([latest[job]] if job in latest else [])

    def all_records(self, first: int = 0) -> list[Record]:
        """Those of every submission, from the one at that place on."""
        return [record for job in self.job_ids()[first:] for record in self.records(job)]

    def components(self, record: Record) -> list[Record]:
        """All parts of a heterogeneous job, the first one first. Any other job has one."""
        parts = [r for r in self._latest.values() if record.leader and r.leader == record.leader]
        return sorted(parts, key=lambda part: part.number) or [record]

    def leader_of(self, number: int) -> int:
        """The number by which a heterogeneous job goes as a whole. Any other job's is its own."""
        record = self._latest.get(str(number))
        return record.leader if record and record.leader else number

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
        return self.end_state(attempt) is not None

    def end_state(self, attempt: Record) -> str | None:
        endings = self._endings.get(attempt.id, ())
        return next((ending.state for ending in endings if ending.start >= attempt.start), None)

    def logs_of(self, number: int) -> list[str]:
        with self._changed:
            return list(self._logs.get(number, ()))

    def shares_log(self, task: Record) -> bool:
        """Whether another task of its array writes to one of the same logs."""
        with self._changed:
            own = self._logs.get(task.number, {}).keys()
            others = (
                r.number for r in self.records(task.submission) if r.nodes and r.id != task.id
            )
            return any(own & self._logs.get(other, {}).keys() for other in others)

    def read(self, path: str) -> str | None:
        """A log or a record, or None if there is no such file."""
        if self._kept is not None:
            if path not in self._kept:
                raise UsageError("This job's cluster is gone. Read its output before that.")
            return self._kept[path]
        try:
            data = self._hosts.controller.call(Read(path, abridged=True))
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
        with self._changed:
            self._kept = kept
            self._announce()
