"""Record a client's Slurm commands, and the course of its jobs."""

from slurmfault._audit.history import Call, Task
from slurmfault._protocol.paths import COMMANDS
from slurmfault._slurm.records import Record
from slurmfault._timeline.events import CommandCall, Event
from slurmfault._timeline.session import Session
from slurmfault._timeline.timeline import Timeline
from slurmfault._timeline.watches import CommandWatch, Watch
from slurmfault._trials.run import WAITS_FOR_EVER

# To see their end, a process must stand between them and their caller. Each Ctrl-C would then
# reach them twice, and to them two mean something else than one.
_NOT_FOLLOWED = ("srun", "salloc", "sattach")


class ClientCalls(Watch[CommandCall]):
    """The start, or the end, of any command of the client's. A `Tracer` has hosts report those."""

    def __init__(self, *, after: bool) -> None:
        self._after = after

    def select(self, event: Event) -> CommandCall | None:
        is_selected = isinstance(event, CommandCall) and event.held.is_done == self._after
        return event if isinstance(event, CommandCall) and is_selected and not event.job else None


class Tracer:
    def __init__(self, timeline: Timeline) -> None:
        self.calls: list[Call] = []
        self._journal = timeline.session.journal
        self._by_process: dict[tuple[str, int], Call] = {}
        for command in COMMANDS:
            timeline.observe(CommandWatch(command), self._began)
            if command not in _NOT_FOLLOWED:
                timeline.observe(CommandWatch(command, after=True, copies=True), self._ended)

    def call_of(self, event: CommandCall) -> Call:
        """For a trigger or a fault, which sees each event after the tracer has."""
        return self._by_process[event.host.name, event.held.pid]

    def _began(self, event: CommandCall) -> None:
        call = Call(event.held.op, tuple(event.held.arguments), self._journal.now())
        self._by_process[event.host.name, event.held.pid] = call
        if not event.job:
            self.calls.append(call)

    def _ended(self, event: CommandCall) -> None:
        call = self.call_of(event)
        call.returncode, call.answer = event.held.returncode, event.held.printed
        call.ended = self._journal.now()


class JobLog:
    """When each job came, started and ended. Those that were there before are not the client's."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._tracker = session.tracker
        self._tracker.refresh()
        self._strangers = set(self._tracker.job_ids())
        self._refreshed_at: object = None
        self._seen: dict[str, float] = {}
        self._started: dict[str, float] = {}
        self._ended: dict[str, float] = {}
        self._struck: dict[int, int] = {}

    def submissions(self) -> list[str]:
        return [job for job in self._tracker.job_ids() if job not in self._strangers]

    def records(self) -> list[Record]:
        return [record for job in self.submissions() for record in self._tracker.records(job)]

    def note_strike(self, attempt: Record) -> int:
        """Returns how many attempts of its job came before."""
        self._struck[attempt.number] = attempt.start
        return sum(earlier.start < attempt.start for earlier in self._tracker.attempts(attempt))

    def tasks(self, news: object) -> list[Task]:
        """All jobs as they are now. Slurm is asked if `news` has changed, and once a second."""
        now = self._session.journal.now()
        if (moment := (news, len(self._tracker.transitions.all), int(now))) != self._refreshed_at:
            self._refreshed_at = moment
            self._tracker.refresh()
        return [self._task(record, now) for record in self.records()]

    def _task(self, record: Record, now: float) -> Task:
        attempts = self._tracker.attempts(record)
        if attempts and record.id not in self._started:
            self._started[record.id] = min(self._noted(record, "log", "end"), default=now)
        if not self._tracker.is_final(record):
            self._ended.pop(record.id, None)
        elif record.id not in self._ended:
            self._ended[record.id] = max(self._noted(record, "end"), default=now)
        started = self._started.get(record.id)
        # A job that Slurm has cancelled for its dependency keeps that reason.
        is_stuck = record.id not in self._ended and record.reason.startswith(WAITS_FOR_EVER)
        return Task(
            id=record.id,
            number=record.number,
            submission=record.submission,
            name=record.name,
            state=record.state,
            seen=self._seen.setdefault(record.id, now if started is None else started),
            started=started,
            ended=self._ended.get(record.id),
            was_cut_short=bool(attempts) and self._struck.get(record.number) == attempts[-1].start,
            stuck_for=record.reason if is_stuck else "",
            nodes=attempts[0].nodes if attempts else (),
        )

    def _noted(self, record: Record, *kinds: str) -> list[float]:
        """The journal has the exact times of what Slurm announces."""
        entries = self._session.journal.entries()
        return [
            each.seconds for each in entries if each.job == record.number and each.kind in kinds
        ]
