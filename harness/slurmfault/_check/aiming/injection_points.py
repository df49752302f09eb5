"""Choose the middle of a run: a moment when the job has saved some work, and is computing."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slurmfault._trials.run import JobKey, JobRun, Run
from slurmfault._trials.trace import (
    PRINT,
    Event,
    by_family,
    checkpoints,
    family,
    is_named_like_a_checkpoint,
    saves_in,
)

# A shorter gap between two events may be the machine's load, and not the job's computing.
_SHORTEST_STEP = 0.02
_SHORTEST_SILENCE = 0.2


@dataclass(frozen=True)
class InjectionPoint:
    """When one job has done each kind of operation so often. Without counts, when it starts."""

    key: JobKey
    counts: Mapping[str, int]
    description: str
    delay: float = 0
    is_before: bool = False
    """Whether the last of those operations is held back until the fault is in force."""


def main_job(run: Run) -> JobRun:
    """The job that does the most, or the middle one of several alike."""
    spans = {}
    for job in run.jobs:
        events = run.events_of(job)
        seconds = events[-1].seconds - events[0].seconds if events else 0
        spans[job.number] = seconds + _SHORTEST_STEP * min(len(events), 50)
    busiest = [job for job in run.jobs if spans[job.number] >= 0.6 * max(spans.values())]
    return busiest[(len(busiest) - 1) // 2]


class BaselineProfile:
    """The work of the main job in two clean runs."""

    def __init__(self, first: Run, second: Run) -> None:
        self.job = main_job(second)
        events = second.events_of(self.job)
        again = [e for job in first.jobs if job.key == self.job.key for e in first.events_of(job)]
        self.saves = saves_in(events)
        self.other_saves = saves_in(again)
        self.marks = [event for event in events if event.is_work]
        self._gaps = _gaps(events)
        if len(other := _gaps(again)) == len(self._gaps):
            self._gaps = list(map(min, self._gaps, other))
        self._index = {id(mark): index for index, mark in enumerate(self.marks)}
        results = [save.events[-1] for save in self.saves if save.path in second.results]
        self._end = max((self._index[id(event)] for event in results), default=len(self.marks))

    def middle(self) -> InjectionPoint | None:
        """None if the job neither prints nor writes."""
        if stops := self._stops():
            return self._after(self._best_of(stops), stops)
        gaps = self._gaps[: self._end + 1]
        longest = max(gaps, default=0)
        if longest >= _SHORTEST_SILENCE:
            # Of several long stages the last, so that there is finished work to keep.
            done = max(index for index, gap in enumerate(gaps) if gap >= longest / 2)
            delay = self._gaps[done] / 2
            text = f"{delay:.1f} s into a stretch in which the job neither prints nor writes"
            return InjectionPoint(self.job.key, self._counts(0, done), text, delay=delay)
        lines = [index for index, mark in enumerate(self.marks[: self._end]) if mark.op == PRINT]
        if len(lines) > 3:
            return self._after(lines[(len(lines) - 1) // 2], lines)
        if self.saves:
            index = self._index[id(self.saves[-1].events[0])]
            counts = self._counts(index, index + 1)
            return InjectionPoint(
                self.job.key, counts, "before the job's last save", is_before=True
            )
        return None

    def late(self) -> InjectionPoint | None:
        """The last stop that still has work after it."""
        stops = self._stops()
        return self._after(stops[-1], stops) if stops and stops[-1] > self._best_of(stops) else None

    def longest_step(self) -> float:
        return max((self._gaps[stop + 1] for stop in self._stops()), default=0)

    def round_around(self, event: Event) -> list[Event]:
        """The operations on files between the two stops that enclose an event."""
        index, stops = self._index[id(event)], self._stops()
        first = max((stop + 1 for stop in stops if stop < index), default=0)
        last = min((stop for stop in stops if stop >= index), default=len(self.marks))
        return [mark for mark in self.marks[first : last + 1] if mark.op != PRINT]

    def _stops(self) -> list[int]:
        """The marks after which the job computes, with no save half done."""
        series = [each for each in by_family(self.saves).values() if len(each) > 1]
        within: set[int] = set()
        for save in itertools.chain(*series):
            within.update(range(self._index[id(save.events[0])], self._index[id(save.events[-1])]))
        gaps = {i: gap for i, gap in enumerate(self._gaps[1:]) if i not in within and i < self._end}
        # The longest gap is left out, as it may be a slow start. Most of the rest is the work.
        longest = self._gaps.index(max(self._gaps)) - 1 if self._gaps else 0
        pauses = {i: gap for i, gap in gaps.items() if gap >= _SHORTEST_STEP and i != longest}
        steps = sorted(pauses.values(), reverse=True)
        has_slow_start = sum(index > longest for index in pauses) > 2
        if len(steps) > 1 and (series or has_slow_start or sum(steps) > sum(self._gaps) / 5):
            spent = zip(steps, itertools.accumulate(steps), strict=True)
            typical = next(gap for gap, so_far in spent if so_far >= sum(steps) / 2)
            return [i for i, gap in gaps.items() if gap >= max(_SHORTEST_STEP, 0.4 * typical)]
        # Too quick to time: a round ends where its first save comes again.
        most = max(series, key=len, default=[])
        return [self._index[id(save.events[0])] - 1 for save in most[1:]]

    def _best_of(self, stops: Sequence[int]) -> int:
        first_saves = [self._index[id(s[0].events[-1])] for s in by_family(self.saves).values()]
        # A file that first appears late is an output, unless it looks like a checkpoint.
        awaited = [index for index in first_saves if index <= stops[len(stops) * 3 // 4]]
        named = [save for save in self.saves if is_named_like_a_checkpoint(save)]
        awaited += [self._index[id(s.events[-1])] for s in (checkpoints(self.saves) or named)[:1]]
        saved = max((index for index in awaited if index <= stops[-1]), default=0)
        ends = {self._index[id(save.events[-1])] for save in checkpoints(self.saves)}
        ends = ends or set(first_saves)

        def fault_in(place: int) -> tuple[bool, bool, float]:
            since = range(stops[place - 1] + 1 if place else 0, stops[place] + 1)
            off_centre = abs(place - (len(stops) - 1) / 2)
            # Work that is done but not yet saved is what a restart may count twice.
            has_unsaved = ends.isdisjoint(since) and off_centre <= len(stops) / 5
            return stops[place] < saved, not has_unsaved, off_centre

        return stops[min(range(len(stops)), key=fault_in)]

    def _after(self, index: int, stops: Sequence[int]) -> InjectionPoint:
        first = max((stop + 1 for stop in stops if stop < index), default=0)
        mark = self.marks[index]
        if mark.op == PRINT:
            text = f"after line {self._counts(index, index + 1)[PRINT]} of the job's output"
        else:
            name = (mark.target or mark.path).rpartition("/")[2]
            same = [m for m in self.marks[: index + 1] if m.op == mark.op]
            count = sum(
                family(m.target or m.path) == family(mark.target or mark.path) for m in same
            )
            text = f"after {mark.op} number {count} of {name}"
        return InjectionPoint(self.job.key, self._counts(first, index + 1), text)

    def _counts(self, first: int, end: int) -> dict[str, int]:
        """The totals before `end` of those operations that occur from `first` on."""
        totals = Counter[str]()
        for mark in self.marks[:end]:
            totals[mark.op] += mark.weight
        ops = {mark.op for mark in self.marks[first:end]}
        if end and self.marks[end - 1].op != "write":
            ops.discard("write")  # how many writes a save takes can vary with its content
        return {op: totals[op] for op in ops}


def _gaps(events: Sequence[Event]) -> list[float]:
    """The seconds before each piece of work, since the last one or since the job started."""
    times = [*events[:1], *(event for event in events if event.is_work)]
    pairs = itertools.pairwise(times)
    return [(b.seconds - a.seconds) * (a.attempt == b.attempt) for a, b in pairs]
