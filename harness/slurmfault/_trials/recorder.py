"""Record what a run's jobs do to the shared filesystem, and how they spend their time."""

import bisect
from collections import defaultdict
from operator import attrgetter

from slurmfault._protocol.events import Effort
from slurmfault._timeline.events import EffortEvent, FileCall
from slurmfault._timeline.timeline import Timeline
from slurmfault._timeline.watches import COMMIT, LOG_OPENS, EffortWatch, FileWatch
from slurmfault._trials.trace import CLIENT, LOAD, PRINT, START, Event, Spent

_OPS = (
    *("open", "write", "close", "fsync", "truncate", COMMIT),
    *("rename", "unlink", "link", "symlink", "mkdir", "rmdir"),
)
_MOST_EVENTS = 1_000_000
_MOST_TEXT = 16 << 20
# A host that has not reported a job for this long has no process of it any more.
_GONE_AFTER = 0.3


class Recorder:
    """Of a client, it also records the writes on the login host, and measures no time."""

    def __init__(self, timeline: Timeline, *, is_of_a_client: bool = False) -> None:
        self.events: list[Event] = []
        self.spent: list[Spent] = []
        self.effort: dict[int, float] = defaultdict(float)
        """So far, by job."""
        self._efforts: dict[int, list[tuple[float, float]]] = defaultdict(lambda: [(0, 0)])
        self._is_of_a_client = is_of_a_client
        self._timeline = timeline
        self._session = timeline.session
        self._attempts: dict[int, int] = {}
        self._latest: FileCall | None = None
        self._text_left = _MOST_TEXT
        self._reports: dict[int, dict[str, tuple[float, Effort]]] = defaultdict(dict)
        files = FileWatch(ops=_OPS, log=False, quotes=not is_of_a_client, notes=True)
        lines = FileWatch(ops=("write",), log=True, contains="\n", notes=True)
        timeline.observe(LOG_OPENS, self._log_opened)
        timeline.observe(files, self._file_used)
        timeline.observe(lines, self._printed)
        if not is_of_a_client:
            timeline.observe(EffortWatch(), self._measured)

    def all_events(self) -> list[Event]:
        """In the order of time, which the batches of several hosts do not keep."""
        self._timeline.await_notes()
        return sorted(self.events, key=attrgetter("seconds"))

    def event_of(self, call: FileCall) -> Event | None:
        """For a trigger: the event that was made of the call that it is being shown."""
        return self.events[-1] if call is self._latest else None

    def job_of(self, event: FileCall | EffortEvent) -> int | None:
        """The parts of a heterogeneous job count as one."""
        return event.job and self._session.tracker.leader_of(event.job)

    def attempt_of(self, job: int) -> int:
        return self._attempts.get(job, self._session.tracker.attempts_ended(job))

    def _log_opened(self, call: FileCall) -> None:
        if call.job and call.opens_log:
            # A dying attempt still writes after Slurm has logged its end, so only this moves on.
            self._attempts[call.job] = self._session.tracker.attempts_ended(call.job)
            self._add(call, START, 0)

    def _file_used(self, call: FileCall) -> None:
        only_reads = call.held.op == "open" and not call.held.writing
        self._add(call, LOAD if only_reads else call.held.op, call.held.size)

    def _printed(self, call: FileCall) -> None:
        if lines := call.held.found.count("\n"):
            self._add(call, PRINT, lines)

    def _add(self, call: FileCall, op: str, size: int) -> None:
        held, job = call.held, self.job_of(call) or CLIENT
        is_wanted = call.job or (self._is_of_a_client and op == "write")
        if not is_wanted or "/__pycache__/" in held.path or len(self.events) >= _MOST_EVENTS:
            return
        self._latest, efforts = call, self._efforts[job]
        self._text_left -= len(held.text)
        self.events.append(
            Event(
                seconds=call.seconds,
                job=job,
                attempt=self.attempt_of(job),
                op=op,
                path=held.path,
                target=held.target,
                handle=None if held.handle is None else (call.host.name, held.handle),
                offset=held.offset,
                size=size,
                reads=held.reading,
                empties=held.creating or held.truncating,
                text=held.text if self._text_left >= 0 else "",
                program=held.program,
                effort=efforts[max(0, bisect.bisect(efforts, (call.seconds,)) - 1)][1],
            )
        )

    def _measured(self, event: EffortEvent) -> None:
        """A job sleeps only while it does so on all its nodes."""
        job = self._session.tracker.leader_of(event.job)
        effort, now, hosts = event.effort, self._session.journal.now(), self._reports[job]
        hosts[event.host.name] = now, effort
        recent = [each for seen, each in hosts.values() if now - seen < _GONE_AFTER]
        working = [each for each in recent if not each.only_waits]
        is_asleep = effort.asleep and all(each.asleep for each in working)
        asleep = effort.asleep / len(working) if is_asleep else 0
        elapsed, attempt = effort.elapsed / len(recent), self.attempt_of(job)
        self.spent.append(Spent(now, job, attempt, effort.computing, asleep, elapsed))
        self.effort[job] += effort.computing + asleep
        self._efforts[job].append((now, self.effort[job]))
