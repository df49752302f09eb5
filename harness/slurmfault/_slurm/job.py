"""The public handles on a job and its attempts."""

from collections.abc import Callable, Iterable

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import DeadlineExceeded, UsageError
from slurmfault._base.text import for_terminal
from slurmfault._base.validate import require_one_of, require_seconds, require_text
from slurmfault._signatures import signatures_in
from slurmfault._slurm.records import FINAL_STATES, Record
from slurmfault._slurm.tracker import Tracker

STATES = sorted({"PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "REQUEUE_HOLD", *FINAL_STATES})


def last_lines(text: str, count: int) -> str:
    """The end of a log, indented for a message."""
    lines = for_terminal(text[-20_000:]).splitlines()[-count:]
    return "".join(f"\n    {line[:400]}" for line in lines) or "\n    (nothing)"


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


class Attempt:
    """One run of a job, from its start on some nodes to its end or its requeue."""

    def __init__(self, tracker: Tracker, first_seen: Record, index: int) -> None:
        self._tracker = tracker
        self._first_seen = first_seen
        self._index = index

    def __repr__(self) -> str:
        record = self._record(refresh=False)
        return f"<Attempt {self._index + 1} of job {record.id}: {record.state}>"

    def _record(self, *, refresh: bool = True) -> Record:
        if refresh and not self._tracker.has_ended(self._first_seen):
            self._tracker.refresh()
        (latest,) = self._tracker.records(self._first_seen.id) or [self._first_seen]
        return next(iter(self._tracker.attempts(latest)[self._index :]), self._first_seen)

    @property
    def state(self) -> str:
        """How it ended, such as PREEMPTED, REQUEUED or NODE_FAIL; RUNNING until then."""
        return self._record().state

    @property
    def nodes(self) -> tuple[str, ...]:
        return self._first_seen.nodes

    @property
    def output(self) -> str:
        """All that it wrote to its logs, in order, even if a later attempt truncated them."""
        path = self._tracker.record_of(self._first_seen.number, self._index)
        return self._tracker.read(path) or ""

    @property
    def signatures(self) -> tuple[str, ...]:
        """The signatures in its output, and "preempted" whenever Slurm preempted it."""
        by_slurm = ["preempted"] if self._record().preempted else []
        return _unique([*signatures_in(self.output), *by_slurm])


class Job:
    """A Slurm job, an array or one task of an array. Every attribute gives the present."""

    def __init__(self, tracker: Tracker, job_id: str) -> None:
        self._tracker = tracker
        self._id = job_id

    def __repr__(self) -> str:
        return f"<Job {self._id}: {self._state()}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and (self._tracker, self._id) == (other._tracker, other._id)

    def __hash__(self) -> int:
        return hash(self._id)

    def _records(self, *, refresh: bool = True) -> list[Record]:
        if refresh and not self._is_final():
            self._tracker.refresh()
        return self._tracker.records(self._id)

    def _is_final(self) -> bool:
        found = self._tracker.records(self._id)
        return bool(found) and all(map(self._tracker.is_final, found))

    def _representative_record(self, *, refresh: bool = True) -> Record | None:
        """The record that speaks for an array: a running task, a waiting one, or a failed one."""
        return min(
            self._records(refresh=refresh),
            key=lambda r: (
                not r.is_on_nodes,
                r.state in FINAL_STATES,
                r.state == "COMPLETED",
                not r.nodes,
            ),
            default=None,
        )

    def _state(self, *, refresh: bool = False) -> str:
        record = self._representative_record(refresh=refresh)
        return record.state if record else "PENDING"

    @property
    def id(self) -> str:
        """As Slurm's commands take it: "7", or "7_2" for a task."""
        return self._id

    @property
    def name(self) -> str:
        record = self._representative_record()
        return record.name if record else ""

    @property
    def state(self) -> str:
        """Slurm's name for it. An array is COMPLETED only if all its tasks are."""
        return self._state(refresh=True)

    @property
    def reason(self) -> str:
        """Why it waits or ended, in Slurm's words, such as Resources. Empty if there is none."""
        record = self._representative_record()
        return record.reason if record else ""

    @property
    def exit_code(self) -> int | None:
        """The script's status, or 128 plus a signal. None until it has run and ended for good."""
        record = self._representative_record()
        attempts = self._tracker.attempts(record) if record and self._is_final() else []
        return attempts[-1].exit_code if attempts else None

    @property
    def tasks(self) -> tuple["Job", ...]:
        """An array's tasks, by index. Empty for any other job."""
        return tuple(Job(self._tracker, r.id) for r in self._records() if r.id != self._id)

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """Each time that it started, in order. For an array, those of every task."""
        return tuple(self._attempts(self._records()))

    def _attempts(self, records: list[Record]) -> list[Attempt]:
        return [
            Attempt(self._tracker, attempt, index)
            for record in records
            for index, attempt in enumerate(self._tracker.attempts(record))
        ]

    @property
    def output(self) -> str:
        """Its logs as a user would find them: standard output, then any other that Slurm opened.

        If they have been deleted, what the last attempt wrote. For an array, those of every task.
        A task that shares a log with the others gives only what it wrote itself.
        """
        texts: list[str] = []
        seen: set[str] = set()
        for record in self._records():
            attempts = self._attempts([record])
            if "_" in self._id and self._tracker.shares_log(record):
                texts += [attempt.output for attempt in attempts]
            elif attempts:
                paths = self._tracker.logs_of(record.number)
                logs = [self._tracker.read(path) for path in paths if path not in seen]
                seen.update(paths)
                texts += [attempts[-1].output] if None in logs else filter(None, logs)
        return "".join(texts)

    @property
    def signatures(self) -> tuple[str, ...]:
        """The signatures of all its attempts."""
        return _unique(name for attempt in self.attempts for name in attempt.signatures)

    def wait(self, *, timeout: float = 120) -> "Job":
        """Return this job once Slurm will not run it again, whether it passed or failed.

        `timeout` is in real seconds: moving the cluster's clock does not use it up.
        Raises `DeadlineExceeded`, with the job's last state and output.
        """
        __tracebackhide__ = True
        return self._wait("end", self._is_final, timeout)

    def wait_for(
        self, *, state: str | None = None, output: str | None = None, timeout: float = 120
    ) -> "Job":
        """Return this job once it is in `state`, and its latest attempt has printed `output`.

        Without `output`, a state that it enters and leaves during the wait counts too.
        Raises `DeadlineExceeded` at the timeout, or as soon as the job has ended otherwise.
        """
        __tracebackhide__ = True
        goals = []
        if state is not None:
            require_one_of("state", state, STATES)
            goals.append(f"become {state}")
        if output is not None:
            require_text("output", output)
            goals.append(f"print {output!r}")
        if not goals:
            raise UsageError("wait_for needs state= or output=. To wait for the end, use wait().")

        transitions = self._tracker.transitions.all
        since: int | None = None

        def has_passed_through() -> bool:
            """Whether it has entered and left the state during this wait."""
            nonlocal since
            since = len(transitions) if since is None else since
            records = self._records(refresh=False)
            if output is not None or state in FINAL_STATES or len(records) != 1:
                return False
            return any(
                t.number == records[0].number and t.state == state for t in transitions[since:]
            )

        def is_reached() -> bool:
            latest = (a for r in self._records(refresh=False) for a in self._attempts([r])[-1:])
            printed = output is None or any(output in attempt.output for attempt in latest)
            return has_passed_through() or (printed and state in (None, self._state()))

        return self._wait(" and ".join(goals), is_reached, timeout, requeues=state != "PENDING")

    def _wait(
        self, goal: str, is_reached: Callable[[], bool], timeout: float, *, requeues: bool = True
    ) -> "Job":
        __tracebackhide__ = True
        require_seconds("timeout", timeout)
        deadline = Deadline(timeout)
        why = f"in {deadline.seconds:g} s"
        for _ in self._tracker.watch(deadline):
            reached = is_reached()
            self._tracker.on_wait(reached)
            if reached:
                return self
            if self._is_final() and not is_reached():
                why = "before it ended"
                break
            self._tracker.take_shortcuts(self._records(refresh=False), deadline, requeues=requeues)
        reason = f" ({self.reason})" if self.reason else ""
        raise DeadlineExceeded(
            f"Job {self._id} did not {goal} {why}. It is {self._state()}{reason}.\n"
            f"  The end of its output:{last_lines(self.output, 10)}"
            + "".join(f"\n  {incident}" for incident in self._tracker.journal.incidents)
        )


def all_jobs(tracker: Tracker) -> list[Job]:
    """One for each submission, oldest first."""
    tracker.refresh()
    return [Job(tracker, job_id) for job_id in tracker.job_ids()]
