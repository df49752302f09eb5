"""What the clean runs say of a client: its pace, its kind of job, and where to aim a fault."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from slurmfault._audit.history import Call, ClientRun, Task
from slurmfault._trials.comparison import Tolerance
from slurmfault._trials.expectation import Expectation
from slurmfault._trials.trace import PRINT, Event, family, saves_in

# A job that is shorter may be over before a timer finds it.
_SHORTEST_TIMED = 2.0
_LATEST_STRIKE = 20.0
# Slurm takes this long to note the end of a job that has done its work.
_WINDING_UP = 2.0


class Aim(NamedTuple):
    """The moment at which to end a job's attempt: the first of these to come."""

    submission: int
    """Which of the client's jobs, counted from 0."""
    seconds: float | None
    """After its start. None if it is too short for that."""
    nth_file: int | None
    """Before it creates or renames a file for the Nth time: its first result, or its last file."""


def longest_gap(moments: Iterable[float]) -> float:
    return max((b - a for a, b in itertools.pairwise(sorted(moments))), default=0)


class Baseline:
    def __init__(
        self, first: ClientRun, second: ClientRun, allowed: Tolerance | None = None
    ) -> None:
        self.runs = runs = (first, second)
        self.expected = Expectation(second, first, allowed)
        self.has_results = bool(second.results)
        self.seconds = max(run.ended - run.began for run in runs)
        self.commands = Counter(call.command for call in second.calls)
        self.leaves_jobs = any(_leaves_jobs(run) for run in runs)
        self.leaves_stuck_jobs = any(task.stuck_for for run in runs for task in run.tasks)
        self.is_detached = self.leaves_jobs and not (
            self.has_results and all(run.had_results_at_exit for run in runs)
        )
        """Whether it only submits, and its results come after it has exited."""
        self.has_workers = not self.is_detached and all(map(_has_workers, runs))
        """Whether its jobs wait for work until it ends them, as those of Dask and Parsl do."""
        self.most_tasks = max(len(run.tasks) for run in runs)
        self.fewest_completed = min(
            sum(task.state == "COMPLETED" for task in run.tasks) for run in runs
        )
        self._names = Counter(t.name for t in first.tasks) | Counter(t.name for t in second.tasks)
        self.polls = {call.command for run in runs for call in _polls(run)}
        """The commands with which it asks about its jobs."""
        self.poll_interval = max(map(_poll_interval, runs))
        self.silence = max(map(_silence, runs))
        """The longest that it went without a Slurm command, the time up to its exit included."""
        self.first_batch = min(map(_first_batch, runs))
        """How many jobs it submits before any has ended."""
        if self.is_detached:  # its jobs' lives count, and not its own
            runs = (_to_its_jobs_end(first), _to_its_jobs_end(second))
        self.job_seconds = min(_duration(_target(run), run) for run in runs)
        self.job_work = work_in(runs[0].events, _target(runs[0]).number)
        """What the job that is aimed at writes."""
        self.node = next(
            (node for task in (_target(first), *first.tasks) for node in task.nodes), ""
        )
        """The one that Slurm prefers for its jobs."""
        files = [_nth_file(run) for run in runs]
        self.aim = Aim(
            submission=min(run.submissions.index(_target(run).submission) for run in runs),
            seconds=min(self.job_seconds / 2, _LATEST_STRIKE)
            if self.job_seconds >= _SHORTEST_TIMED
            else None,
            nth_file=min(files) or None,
        )

    def most_named(self, name: str) -> int:
        """How many jobs of that name a clean run has. Many clients make up new names each time."""
        return self._names[name] or max(self._names.values())


def work_in(events: Iterable[Event], job: int) -> Counter[str]:
    """How many files a job has saved, or if it saves none, how many lines it has printed."""
    own = [event for event in events if event.job == job]
    lines = sum(event.size for event in own if event.op == PRINT)
    return Counter(family(save.path) for save in saves_in(own)) or Counter({PRINT: lines})


def _to_its_jobs_end(run: ClientRun) -> ClientRun:
    return replace(run, ended=max(task.ended or run.ended for task in run.tasks))


def _polls(run: ClientRun) -> list[Call]:
    submitted = min((call.began for call in run.calls if call.submits), default=math.inf)
    return [call for call in run.calls if call.polls and call.began > submitted]


def _poll_interval(run: ClientRun) -> float:
    polls = [call.began for call in _polls(run)]
    submitted = (call.began for call in run.calls if call.submits)
    return longest_gap([*submitted, *polls]) if polls else 0


def _silence(run: ClientRun) -> float:
    return longest_gap([*(call.began for call in run.calls if call.began < run.ended), run.ended])


def _first_batch(run: ClientRun) -> int:
    first_end = min((t.ended for t in run.tasks if t.ended is not None), default=math.inf)
    return max(1, len({task.submission for task in run.tasks if task.seen < first_end}))


def _leaves_jobs(run: ClientRun) -> bool:
    def starts_later(task: Task) -> bool:
        # The start of a job that was first seen at its end is not known.
        return task.started not in (None, task.ended) and (task.started or 0) > run.ended

    return not run.had_results_at_exit or any(
        task.outlives(run.ended + _WINDING_UP) or starts_later(task) for task in run.tasks
    )


def _has_workers(run: ClientRun) -> bool:
    target = _target(run)
    cancels = (call.began for call in run.calls if call.command == "scancel")
    return target.outlives(min([*cancels, run.ended + _WINDING_UP]))


def _duration(task: Task, run: ClientRun) -> float:
    """How long it ran while the client did."""
    if task.started is None:
        return 0
    return max(0, min(run.ended, math.inf if task.ended is None else task.ended) - task.started)


def _target(run: ClientRun) -> Task:
    """The first job that is not much shorter than the others, as a probe or a set-up step is."""
    longest = max(_duration(task, run) for task in run.tasks)
    is_all_short = longest < _SHORTEST_TIMED
    return next(t for t in run.tasks if is_all_short or _duration(t, run) >= longest / 2)


def _nth_file(run: ClientRun) -> int:
    number = _target(run).number
    paths: Sequence[str] = [
        event.target or event.path
        for event in run.events
        if event.job == number and event.op in ("open", "rename")
    ]
    return next((nth for nth, path in enumerate(paths, 1) if path in run.results), len(paths))
