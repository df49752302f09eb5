"""Search for the smallest schedule of faults that breaks a job."""

import contextlib
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import hypothesis
from hypothesis import strategies as st

from slurmfault import faults, strategies, when
from slurmfault._check.aiming import time_limit
from slurmfault._check.aiming.baseline import Baseline, Untestable
from slurmfault._check.kinds import KINDS, NODE_LOSS, TIME_LIMIT
from slurmfault._check.trials import Trials
from slurmfault._protocol.paths import WORK
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.schedule import Step, describe
from slurmfault._timeline.trigger import Trigger
from slurmfault._timeline.watches import COMMIT, glob_matches
from slurmfault._trials.trace import LOAD, PRINT, START, Event, by_family, common_glob, family
from slurmfault._trials.verdicts import Trial, Verdict, is_spoilt

CONFIRMATIONS = 2

_MOST_WRITES_OF_A_SAVE = 4
_MOST_RECOVERY_POINTS = 12
_INTERRUPTIONS = {n: k.explored for n, k in KINDS.items() if isinstance(k.explored, Fault)}
_ERRNOS = {n: k.explored for n, k in KINDS.items() if isinstance(k.explored, str)}


class Point(NamedTuple):
    """The moment before one operation on a file."""

    op: str
    glob: str
    nth: int

    @property
    def trigger(self) -> Trigger:
        return when.file_op(self.op, self.glob, nth=self.nth)


@dataclass
class Exploration:
    budget: int
    seed: int
    points: int = 0
    """The operations of the save path."""
    is_sweep_whole: bool = False
    """Whether each of them met each fault."""
    skipped: str = ""
    """Why there was nothing to search, if so."""
    tried: list[Trial] = field(default_factory=list)
    incidents: list[str] = field(default_factory=list)
    """For each run in which the cluster itself went wrong, how it did."""
    schedule: list[Step] = field(default_factory=list)
    """The smallest one that breaks the job. Empty if none was found."""
    failure: Trial | None = None


class _SearchEnded(BaseException):
    """The budget is spent, or the failure is minimal. Hypothesis would shrink an `Exception`."""


class Search:
    """`singles` are the trials of one fault each. What they show to break the job is left out."""

    def __init__(
        self,
        trials: Trials,
        singles: Sequence[Trial],
        outcome: Exploration,
        show: Callable[[Trial], None],
    ) -> None:
        self._trials = trials
        self._singles = singles
        self._outcome = outcome
        self._show = show
        self._known: dict[str, Trial] = {}
        self._flaky: set[str] = set()
        verdicts = {trial.fault: trial.verdict for trial in singles}
        kinds = [name for name in (*_INTERRUPTIONS, *_ERRNOS) if name in verdicts]
        broken = {name for name, verdict in verdicts.items() if verdict.is_bad}
        if is_covered := any(KINDS[name].tears_a_save for name in verdicts):
            kinds = [*dict.fromkeys([*kinds, NODE_LOSS])]
        if any(KINDS[name].tears_a_save for name in broken):
            broken.add(NODE_LOSS)
        # A job that does not survive one limit cannot be broken by a second.
        if verdicts.get(TIME_LIMIT) is not Verdict.SURVIVED:
            broken.add(TIME_LIMIT)
        kinds = [name for name in kinds or _INTERRUPTIONS if name not in broken]
        found = {name: _INTERRUPTIONS[name] for name in kinds if name in _INTERRUPTIONS}
        if found.pop(TIME_LIMIT, None) and (limit := time_limit.public_fault(trials.baseline)):
            found[TIME_LIMIT] = limit
        self._interruptions = list(found.values())
        self._swept = [
            each for name, each in found.items() if not (is_covered and name == NODE_LOSS)
        ]
        self._errnos = [_ERRNOS[kind] for kind in kinds if kind in _ERRNOS]

    def run(self, pool: Executor, width: int) -> None:
        """Fill in the outcome. Up to `width` schedules of the sweep run at once."""
        outcome = self._outcome
        try:
            points = save_path(self._trials.baseline)
        except Untestable as why:
            outcome.skipped = str(why)
            return
        outcome.points = len(points)
        if not (self._interruptions or self._errnos):
            outcome.skipped = "A single fault breaks the job already. Fix that first."
            return
        with contextlib.suppress(_SearchEnded):
            self._sweep(points, pool, width)
            if self._interruptions:
                self._combine(points)

    def _sweep(self, points: Sequence[Point], pool: Executor, width: int) -> None:
        steps = [(fault, point.trigger) for fault in self._swept for point in points]
        steps += [
            (faults.FileError(errno, op=point.op, path=point.glob, nth=1), point.trigger)
            for errno in self._errnos
            for point in points
        ]
        while steps:
            size = max(1, min(width, self._outcome.budget - len(self._known)))
            batch, steps = [[step] for step in steps[:size]], steps[size:]
            list(pool.map(self._trial, batch))
            for schedule in batch:
                self._breaks(schedule)
        self._outcome.is_sweep_whole = True

    def _combine(self, points: Sequence[Point]) -> None:
        kinds = st.sampled_from(self._interruptions)
        first = st.tuples(kinds, st.sampled_from([point.trigger for point in points]))
        recovery = recovery_path(self._trials.baseline, self._singles) or [
            point._replace(nth=1) for point in points
        ]
        triggers = st.sampled_from([point.trigger for point in recovery])
        later = strategies.schedules(triggers, faults=kinds, max_size=2)
        settings = hypothesis.settings(
            max_examples=10 * self._outcome.budget,
            database=None,
            deadline=None,
            derandomize=False,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        drawn = st.builds(lambda step, rest: [step, *rest], first, later)
        chance = random.Random(self._outcome.seed)
        with contextlib.suppress(hypothesis.errors.NoSuchExample):
            hypothesis.find(drawn, self._breaks, settings=settings, random=chance)

    def _run(self, schedule: list[Step]) -> Trial:
        """Only what breaks the job is sought, so no runs are spent on how much work it keeps."""
        trial = self._trials.scheduled(schedule, measures=False)
        if is_spoilt(trial):
            self._outcome.incidents.append(trial.reason)
        return trial

    def _trial(self, schedule: list[Step]) -> Trial:
        name = describe(schedule)
        if name not in self._known:
            if len(self._known) >= self._outcome.budget:
                raise _SearchEnded
            self._known[name] = self._run(schedule)
            self._outcome.tried.append(self._known[name])
            self._show(self._known[name])
        return self._known[name]

    def _breaks(self, schedule: list[Step]) -> bool:
        """Whether it does. One that is shorter than the best, and breaks it each time, is kept."""
        trial, outcome = self._trial(schedule), self._outcome
        if not trial.verdict.is_bad or trial.fault in self._flaky:
            return False
        fired = schedule[: len(schedule) - len(trial.run.unfired if trial.run else ())]
        if outcome.failure and len(fired) >= len(outcome.schedule):
            return True
        if any(self._run(fired).verdict != trial.verdict for _ in range(CONFIRMATIONS)):
            self._flaky.add(trial.fault)
            return False
        outcome.schedule, outcome.failure = fired, replace(trial, fault=describe(fired))
        if len(fired) <= 2:  # two are drawn only after every single step has been tried
            raise _SearchEnded
        return True


def save_path(baseline: Baseline) -> list[Point]:
    """Each operation of one round of saves in the middle of the run, then of the last results."""
    profile = baseline.profile
    events = profile.marks_around(baseline.checkpoint().at(profile, None).events[0])
    series = by_family(profile.saves)
    for saves in series.values():
        if saves[-1].path in baseline.run.results and len(saves) == 1:
            events += saves[-1].events
    owners = {id(event): save for save in profile.saves for event in save.events}
    points = []
    for event in events:
        if save := owners.get(id(event)):
            writes = save.writes
            is_one_of_many = event.op == "write" and len(writes) > _MOST_WRITES_OF_A_SAVE
            if is_one_of_many and event not in (writes[0], writes[len(writes) // 2], writes[-1]):
                continue
            glob = profile.glob_of(series[save.family])
        if not save or event.op == "rename":
            glob = _glob_of(event, profile.marks)
        points.append(_point(event, glob, baseline.run.events))
    return list(dict.fromkeys(points))


def recovery_path(baseline: Baseline, singles: Iterable[Trial]) -> list[Point]:
    """What a job that starts again does to the files that it saves, up to its next save."""
    series = by_family(baseline.profile.saves)
    globs = [baseline.profile.glob_of(saves) for saves in series.values()]
    points: list[Point] = []
    for events in _restarts(singles):
        own = [e for e in events if e.op != LOAD or family(e.path) in series]
        for event in own[:_MOST_RECOVERY_POINTS]:
            known = (glob for glob in globs if glob_matches(glob, event.path))
            points.append(_point(event, next(known, None) or _glob_of(event, events), events))
    return list(dict.fromkeys(points))


def _restarts(singles: Iterable[Trial]) -> Iterator[list[Event]]:
    for trial in singles:
        if trial.fault in _INTERRUPTIONS and trial.run and trial.run.target_job:
            events = trial.run.events_of(trial.run.target_job)
            yield [
                event
                for event in events
                if event.attempt and event.op not in (START, PRINT, COMMIT)
            ]


def _glob_of(event: Event, events: Iterable[Event]) -> str:
    name = family(event.target or event.path)
    return common_glob(p for e in events if family(p := e.target or e.path) == name)


def _point(event: Event, glob: str, events: Iterable[Event]) -> Point:
    def op_of(each: Event) -> str:
        return "open" if each.op == LOAD else each.op

    glob = glob.removeprefix(f"{WORK}/")
    nth = sum(
        glob_matches(glob, other.path) or bool(other.target and glob_matches(glob, other.target))
        for other in events
        if op_of(other) == op_of(event) and other.seconds <= event.seconds
    )
    return Point(op_of(event), glob, nth)
