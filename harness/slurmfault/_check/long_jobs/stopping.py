"""`--until`: end a run at a line of its output, and note where the job stood."""

import contextlib
import re
import signal
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from slurmfault._base.deadline import Deadline
from slurmfault._check.context import TrialContext
from slurmfault._hosts.host import AgentError
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import ListProcesses, SignalProcess, StoreWaiting
from slurmfault._site.description import LOGIN
from slurmfault._slurm.control import CommandFailed
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import FileCall
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.interception import Interception
from slurmfault._timeline.pause import Pause
from slurmfault._timeline.watches import FileWatch
from slurmfault._trials.run import Run, Stop
from slurmfault._trials.trace import PRINT, Event, family

#: A line must come when it is printed, and not when a buffer is full.
LINE_BY_LINE = {"PYTHONUNBUFFERED": "1", "GFORTRAN_UNBUFFERED_PRECONNECTED": "y"}
LAUNCHER = ("stdbuf", "-oL")
VARIABLES = (*LINE_BY_LINE, "LD_PRELOAD", "_STDBUF_O")

# These pass on what another process has printed, which goes on meanwhile.
_RELAYS = re.compile(r"srun|slurmstepd|mpirun|mpiexec.*|[po]r?terun|tee|cat|ts|[gm]?awk|grep|sed")
_REST, _LONGEST_WAIT_FOR_REST = 0.1, 2


@dataclass(frozen=True, repr=False)
class AtLine(Fault):
    """No fault, but it needs what one has: a job's write of a matching line waits for `act`."""

    pattern: str
    act: Callable[[FaultContext, FileCall, Sequence[str]], object]
    """Also gets the write's lines, from the one that matches."""

    def __repr__(self) -> str:
        return f"the watch for {self.pattern!r}"

    def apply(self, context: FaultContext) -> None:
        def lines(call: FileCall) -> Sequence[str]:
            found = (i for i, line in enumerate(call.held.lines) if re.search(self.pattern, line))
            return call.held.lines[next(found, len(call.held.lines)) :] if call.job else ()

        interception = Interception(
            FileWatch(ops=("write",), line=self.pattern),
            lambda call: bool(lines(call)),
            finish=lambda call: self.act(context, call, lines(call)),
        )
        context.interceptions.append(interception)


class _Arrival(NamedTuple):
    log: str
    seconds: float
    lines_past: int
    """In the same write."""
    is_at_rest: bool


class Stopper:
    """Each task of an array ends at its own line. Any other job ends at the first of those."""

    def __init__(self, trial: TrialContext, pattern: str) -> None:
        self.killed: set[int] = set()
        self._trial, self._session = trial, trial.session
        self._arrivals: dict[int, _Arrival] = {}
        self._firsts: dict[tuple[int, int], _Arrival] = {}
        """By job and attempt, as a job may have asked for its requeue just before its end."""
        self._lock = threading.Lock()
        trial.timeline.inject(AtLine(pattern, self._stop), required=False)

    def stop_of(self, run: Run) -> Stop | None:
        """Of a run that has its results. None if no job of its submission printed the line."""
        works, position = set(), dict[str, int | None]()
        results = set(map(family, run.results))
        for job in run.own_jobs:
            if arrival := self._arrivals.get(job.number):
                works.add(job.work)
                found = _position(run.events_of(job), arrival, results)
                position |= {f"{job.key.task} {name}": age for name, age in found.items()}
        return Stop(frozenset(works), position) if works else None

    def await_end(self) -> None:
        """The job may be gone before its stop has been noted."""
        with self._lock:
            pass

    def _stop(self, context: FaultContext, call: FileCall, lines: Sequence[str]) -> None:
        job = self._trial.recorder.job_of(call)
        assert job
        if self._is_dying(job):  # so the next attempt has to come here
            return
        arrival = _Arrival(call.held.path, call.seconds, len(lines) - 1, is_at_rest=True)
        attempt = job, self._trial.recorder.attempt_of(job)
        if self._firsts.setdefault(attempt, arrival) is not arrival:
            return
        self._arrivals[job] = arrival
        if _RELAYS.fullmatch(call.held.program):
            call.answer()
            self._arrivals[job] = arrival._replace(is_at_rest=self._comes_to_rest(job))
        with Pause(self._session.hosts) as pause:
            pause.add(job)
            with self._lock:
                self._end(job, pause)
                call.answer()

    def _is_dying(self, job: int) -> bool:
        """The queue shows that before the signal is sent, and the completion log only later."""
        tracker = self._session.tracker
        tracker.refresh()
        name = tracker.id_of(job)
        return not (name and tracker.records(name)[0].is_on_nodes)

    def _comes_to_rest(self, job: int) -> bool:
        """The line came late, perhaps in the middle of a save. A pause is the same in each run."""
        events, deadline = self._trial.recorder.events, Deadline(_LONGEST_WAIT_FOR_REST)
        while not deadline.passed:
            seen = len(events)
            self._session.closed.wait(_REST)
            self._trial.timeline.await_notes()
            if not any(e.job == job and e.is_work and e.op != PRINT for e in events[seen:]):
                return True
        return False

    def _end(self, job: int, pause: Pause) -> None:
        """By SIGKILL, so that no trap saves, cleans up or submits."""
        session, tracker, hosts = self._session, self._session.tracker, self._session.hosts
        tracker.refresh()
        records = tracker.all_records()
        own = max((r for r in records if r.number == job), key=lambda record: bool(record.nodes))
        others = [r for r in records if r.submission != own.submission and not tracker.is_final(r)]
        parts = (part for record in (own, *others) for part in tracker.components(record))
        running = {job, *(part.number for part in parts if part.is_on_nodes)}
        self.killed |= running
        for number in running:
            pause.add(number)
        session.journal.note("end", f"job {own.id} has printed the line of --until", job=job)
        hosts[LOGIN].run(["sh", "-c", "kill -KILL -1"], user=USER)  # it might submit more
        if others:
            with contextlib.suppress(CommandFailed):
                session.control.run("scancel", *(record.id for record in others))
        hosts.call(hosts.nodes, StoreWaiting())
        for number in running:
            for node, found in hosts.call(hosts.nodes, ListProcesses(number, False)).items():
                for process in found.processes:
                    with contextlib.suppress(AgentError):  # Slurm was quicker
                        hosts[node].call(SignalProcess(process.pid, signal.SIGKILL))


def _position(events: Sequence[Event], at: _Arrival, results: set[str]) -> dict[str, int | None]:
    """The lines past the stop, and those since the last change of each result that has several."""
    lines, past = 0, at.lines_past
    last, changes = dict[str, int](), Counter[str]()
    for event in events:
        if event.path == at.log:
            count = event.size if event.op == PRINT else event.text.count("\n")
            lines, past = lines + count, past + count * (event.seconds > at.seconds)
        elif (
            event.op in ("write", "rename")
            and (name := family(event.target or event.path)) in results
        ):
            changes[name] += last.get(name) != lines
            last[name] = lines
    ages = {name: lines - last[name] for name, count in changes.items() if count > 1}
    return {"": past if at.is_at_rest else None, **ages}
