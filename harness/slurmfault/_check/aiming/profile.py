"""The course of a job in its clean runs, and the places at which it can be interrupted."""

import bisect
import copy
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from slurmfault._check.aiming.moments import Moment, Place, WriteAim, kind_of
from slurmfault._check.work.sides import Use
from slurmfault._timeline.watches import glob_matches
from slurmfault._trials.run import JobRun, Run
from slurmfault._trials.trace import (
    PRINT,
    Event,
    Save,
    by_family,
    common_glob,
    is_named_like_a_checkpoint,
    saves_in,
)

# A shorter gap between two events may be the machine's load, and not the job's computing.
_SHORTEST_STEP = 0.02
_SHORTEST_SILENCE = 0.2
# A job's effort is known at most this much later.
_EFFORT_LAG = 0.04
# A trial's calls are held from this share of those that came before its moment, less a few.
_SURELY_BEFORE, _ALWAYS_HELD = 0.98, 30
# These are shares of the job's work.
_LATE, _MOSTLY, _BACK, _LONG_STRETCH, _FAR_ENOUGH = 0.85, 0.55, 0.3, 0.2, 0.12


class Round(NamedTuple):
    """What a job does to one file without a pause: a whole save, or one flush of an open file."""

    save: Save
    events: Sequence[Event]

    @property
    def writes(self) -> list[Event]:
        return [event for event in self.events if event.op == "write"]


def main_job(run: Run) -> JobRun:
    """The job that does the most, or the middle one of several alike."""
    spans = {}
    for job in run.jobs:
        events = run.events_of(job)
        effort = events[-1].effort if events else 0
        spans[job.number] = effort + _SHORTEST_STEP * min(len(events), 50)
    busiest = [job for job in run.jobs if spans[job.number] >= 0.6 * max(spans.values())]
    return busiest[(len(busiest) - 1) // 2]


class Profile:
    """A *mark* is a write, a line or the like. A *stop* is a mark after which the job computes."""

    def __init__(self, first: Run, second: Run) -> None:
        self.job = main_job(second)
        events = second.events_of(self.job)
        again = [e for job in first.jobs if job.key == self.job.key for e in first.events_of(job)]
        self.saves = saves_in(events)
        self.other_saves = saves_in(again)
        self.marks = [event for event in events if event.is_work]
        self.other_marks = [event for event in again if event.is_work]
        self._gaps = _gaps(events)
        self._haste = 1.0
        """0 while counts find a place. Else the share of the clean run's effort that does."""
        if len(other := _gaps(again)) == len(self._gaps):
            self._gaps, self._haste = list(map(min, self._gaps, other)), 0
        self._index = {id(mark): index for index, mark in enumerate(self.marks)}
        # A run that is cut short has no last save after which its work is done.
        results = [s for s in self.saves if s.path in second.results and not second.stop]
        self.last_save = max(results or self.saves, key=self._end_of, default=None)
        self._end = self._end_of(self.last_save) if results and self.last_save else len(self.marks)
        self._stops = self._find_stops()
        self.rounds: dict[str, list[Round]] = defaultdict(list)
        """By family. Those of a mapped file have no writes."""
        for save in saves_in(events, mapped=True):
            for _, group in itertools.groupby(save.events, self._stretch_of):
                burst = list(group)
                if any(event.op in ("write", "fsync") for event in burst):
                    self.rounds[save.family].append(Round(save, burst))

    def hastened(self) -> "Profile":
        """For a job that was over before a moment came, as when it saves by the clock."""
        other = copy.copy(self)
        other._haste = 0.7 * self._haste or 0.9  # noqa: SLF001
        return other

    @property
    def start_up(self) -> float:
        """The effort that is no step of the work, as far as a pause stands out from the steps."""
        usual = self._usual_step()
        return sum(gap - usual for gap in self._gaps if gap > 2 * usual) if self._stops[1:] else 0

    def longest_step(self) -> float:
        return max((self._gaps[stop + 1] for stop in self._stops), default=0)

    def middle(self) -> Moment | None:
        """None if the job neither prints nor writes."""
        if self._stops:
            return self.moment(Place(self._middle_stop() + 1))
        gaps = self._gaps[: self._end + 1]
        if (longest := max(gaps, default=0)) >= _SHORTEST_SILENCE:
            # Of several long stages the last, so that there is finished work to keep.
            done = max(index for index, gap in enumerate(gaps) if gap >= longest / 2)
            return self.moment(Place(done, self._gaps[done] / 2))
        lines = [index for index, mark in enumerate(self.marks[: self._end]) if mark.op == PRINT]
        if len(lines) > 3:
            return self.moment(Place(lines[(len(lines) - 1) // 2] + 1))
        if not self.saves:
            return None
        index = self._index[id(self.saves[-1].events[0])]
        counts, text = self._counts(index, index + 1), "before the job's last save"
        return Moment(self.job.key, Place(index), counts, text, is_before=True)

    def last(self) -> Moment | None:
        """The last stop, unless that is the middle one."""
        is_later = self._stops and self._stops[-1] > self._middle_stop()
        return self.moment(Place(self._stops[-1] + 1)) if is_later else None

    def others(self, place: Place, use: Use) -> tuple[list[Place], Collection[str]]:
        """A later and an earlier place, if they can tell, and the checkpoints that lie between."""
        begin = self._begin()
        here, work = self._effort_at(place), self._effort_at(Place(self._end + 1)) - begin
        late, early = (self._place_at(at) for at in (begin + _LATE * work, here - _BACK * work))
        checkpoints, warm_up = self._places_of_saves(use, begin + _MOSTLY * work)
        saved = sorted(itertools.chain(*checkpoints.values()))
        last = Place(max(self._stops, default=-1) + 1)
        # Only a checkpoint between two places can make a difference.
        if ahead := [each for each in saved if place < each <= last]:
            late = max(late, ahead[0])
        if behind := [each for each in saved if each <= place]:
            early = self.place_before(behind[-1])
        has_early = max(Place(0, 0.01), warm_up) <= early < place and here - begin > _BACK * work
        is_far = self._effort_at(late) - here >= _FAR_ENOUGH * work > 0
        found = [late] if ahead or (is_far and not (behind and has_early)) else []
        is_between = ahead or (behind and has_early)
        return [*found, early] if has_early else found, checkpoints if is_between else ()

    def _usual_step(self) -> float:
        return statistics.median([self._gaps[stop + 1] for stop in self._stops] or [0])

    def _begin(self) -> float:
        """The effort before the steps. A job may print a line, and then go on starting."""
        if not self._stops[1:]:
            return 0
        usual = self._usual_step()
        first = next(stop for stop in self._stops if self._gaps[stop + 1] <= 2 * usual)
        return self._effort_at(Place(first + 1))

    def _places_of_saves(
        self, use: Use, mostly_done: float
    ) -> tuple[dict[str, list[Place]], Place]:
        """Those of the checkpoints that a restart uses, and of the last warm-up that it skips."""
        once, series = [Place(0)], {}
        for name in {*use.read, *use.skipped} & self.rounds.keys():
            places = [self.place_after(each) for each in self.rounds[name]]
            if places[1:] or self._effort_at(places[0]) >= mostly_done:
                series[name] = places
            else:
                once += places
        return {name: series[name] for name in use.read if name in series} or series, max(once)

    def moment(self, place: Place) -> Moment:
        done, delay = place
        first = max((stop + 1 for stop in self._stops if stop + 1 < done), default=0)
        if not done:
            return Moment(self.job.key, place, {}, f"{delay:.1f} s after the job's start")
        mark = self.marks[done - 1]
        if mark.op == PRINT:
            text = f"after line {self._counts(done - 1, done)[PRINT]} of the job's output"
        else:
            count = sum(kind_of(other) == kind_of(mark) for other in self.marks[:done])
            text = f"after {mark.op} number {count} of {(mark.target or mark.path).split('/')[-1]}"
        text = f"{delay:.1f} s {text}" if delay else text
        saved = min(self._first_checkpoint() + 1, done)
        least = self._counts(saved - 1, saved) if saved else {}
        previous = (mark.effort + self._effort_at(Place(first))) / 2
        hosts = len({each.handle[0] for each in self.marks if each.handle}) or 1
        passes = max(0, int(done / hosts * (self._haste / 2 or _SURELY_BEFORE)) - _ALWAYS_HELD)
        moment = Moment(self.job.key, place, None, text, least, kind_of(mark), passes=passes)
        if self._haste:
            return replace(moment, effort=previous * self._haste)
        overdue = mark.effort + _LONG_STRETCH * self.marks[-1].effort + _SHORTEST_SILENCE
        return replace(moment, counts=least | self._counts(first, done), effort=overdue)

    def place_before(self, place: Place) -> Place:
        stops = [stop for stop in self._stops if stop + 1 < place.done]
        return Place(stops[-1] + 1) if stops else Place(0, self._gaps[0] / 2)

    def place_after(self, chosen: Round) -> Place:
        stretch = self._stretch_of(chosen.events[-1])
        return Place(self._stops[stretch] + 1 if stretch < len(self._stops) else len(self.marks))

    def write_aim(self, chosen: Round) -> WriteAim:
        rounds = [each for each in self.rounds[chosen.save.family] if each.writes]
        glob, index = self.glob_of([each.save for each in rounds]), rounds.index(chosen)
        earlier = self.marks[: self._index[id(chosen.writes[0])]]
        if self._haste and index:
            effort = (chosen.writes[0].effort + rounds[index - 1].events[-1].effort) / 2
            return WriteAim(self.job.key, glob, len(rounds[0].writes), effort * self._haste)
        count = sum(mark.op == "write" and glob_matches(glob, mark.path) for mark in earlier)
        return WriteAim(self.job.key, glob, count, 0)

    def glob_of(self, series: Sequence[Save]) -> str:
        """Matches the names under which these saves are written, in this run and in any other."""
        names = {save.family for save in series}
        others = [save for save in self.other_saves if save.family in names]
        # If no name is the same, it is a random one, and the other run has it at the same place.
        starts = {id(save.events[0]) for save in series}
        places = {i for i, save in enumerate(self.saves) if id(save.events[0]) in starts}
        others = others or [save for i, save in enumerate(self.other_saves) if i in places]
        return common_glob(save.written for save in [*series, *others])

    def marks_around(self, event: Event) -> list[Event]:
        """The operations on files between the two stops that enclose an event."""
        stretch = self._stretch_of(event)
        return [m for m in self.marks if m.op != PRINT and self._stretch_of(m) == stretch]

    def _end_of(self, save: Save) -> int:
        return self._index[id(save.events[-1])]

    def _gaps_in(self, save: Save) -> list[float]:
        return self._gaps[self._index[id(save.events[0])] + 1 : self._end_of(save) + 1]

    def _stretch_of(self, event: Event) -> int:
        return bisect.bisect_left(self._stops, self._index[id(event)])

    def _effort_at(self, place: Place) -> float:
        done = min(place.done, len(self.marks))
        return (self.marks[done - 1].effort if done else 0) + place.delay

    def _place_at(self, effort: float) -> Place:
        """The last stop before it, or if that is long ago, the place in the silence."""
        silent = [i - 1 for i, gap in enumerate(self._gaps) if gap >= _SHORTEST_SILENCE]
        stops = (i + 1 for i in self._stops or silent if self._effort_at(Place(i + 1)) <= effort)
        stop = Place(max(stops, default=0))
        delay = effort - self._effort_at(stop)
        is_long = delay > _LONG_STRETCH * self._effort_at(Place(self._end + 1))
        return stop._replace(delay=max(0, delay)) if is_long or not self._stops else stop

    def _find_stops(self) -> list[int]:
        """No save is half done at any of them."""
        # A file that stays open for much of the run is whole between its flushes.
        long = sum(self._gaps) * _LONG_STRETCH
        brief = (save for save in self.saves if sum(self._gaps_in(save)) <= long)
        series = [each for each in by_family(brief).values() if len(each) > 1]
        within: set[int] = set()
        for save in itertools.chain(*series):
            within.update(range(self._index[id(save.events[0])], self._end_of(save)))
        gaps = {i: gap for i, gap in enumerate(self._gaps[1:]) if i not in within and i < self._end}
        # The longest gap is left out, as it may be a slow start. Most of the rest is the work.
        longest = self._gaps.index(max(self._gaps)) - 1 if self._gaps else 0
        pauses = {i: gap for i, gap in gaps.items() if gap >= _SHORTEST_STEP and i != longest}
        steps = _past_the_start(pauses, min(within, default=len(self.marks)))
        has_slow_start = sum(index > longest for index in pauses) > 2
        is_much = sum(pauses.values()) > sum(self._gaps) / 5
        if len(pauses) > 1 and (series or has_slow_start or is_much):
            least = max(_SHORTEST_STEP, 0.4 * _typical(steps))
            return [i for i, gap in gaps.items() if gap >= least]
        # Too quick to time: a round ends where its first save comes again.
        most = max(series, key=len, default=[])
        return [self._index[id(save.events[0])] - 1 for save in most[1:]]

    def _first_checkpoint(self) -> int:
        """The mark by which each kind of file that could be one has been saved, or else -1."""
        if not self._stops:
            return -1
        usual, last = self._stops[len(self._stops) * 3 // 4], self._stops[-1]
        ends = []
        for rounds in self.rounds.values():
            # A file that first appears late is an output, unless it looks like a checkpoint.
            is_named = is_named_like_a_checkpoint(rounds[0].save)
            own = (self._index[id(each.events[-1])] for each in rounds)
            in_time = [end for end in own if end <= (last if is_named else usual)]
            if in_time and (is_named or rounds[1:]):
                # What is written before the first step may be an empty store.
                ends.append(next((end for end in in_time if end > self._stops[0]), in_time[0]))
        return max(ends, default=-1)

    def _middle_stop(self) -> int:
        stops, saved = self._stops, self._first_checkpoint()
        saving = Counter(self._stretch_of(r.events[-1]) for rs in self.rounds.values() for r in rs)
        fewest = min(saving[place] for place in range(len(stops)))

        def fault_in(place: int) -> tuple[bool, bool, float]:
            off_centre = abs(place - (len(stops) - 1) / 2)
            # Work that is done but not yet saved is what a restart may count twice.
            has_unsaved = saving[place] == fewest and off_centre <= len(stops) / 5
            return stops[place] < saved, not has_unsaved, off_centre

        return stops[min(range(len(stops)), key=fault_in)]

    def _counts(self, first: int, end: int) -> dict[str, int]:
        """The totals before `end` of those operations that occur from `first` on."""
        totals = Counter[str]()
        for mark in self.marks[:end]:
            totals[mark.op] += mark.weight
        ops = {mark.op for mark in self.marks[first:end]}
        if end and self.marks[end - 1].op != "write":
            ops.discard("write")  # how many writes a save takes can vary with its content
        return {op: totals[op] for op in ops}


def _past_the_start(pauses: Mapping[int, float], first_save: int) -> list[float]:
    """The first pause or two may be a late import, and outweigh the steps that follow.

    What is left must look like steps: it follows a regular save, or takes a good part of the time.
    """
    indexes, gaps = list(pauses), list(pauses.values())
    rests = [
        gaps[cut:]
        for cut in range(1, min(3, len(gaps)))
        if indexes[cut] > first_save or (gaps[cut + 1 :] and sum(gaps[cut:]) > sum(gaps[:cut]) / 3)
    ]
    return min([gaps, *rests], key=_typical) if rests else gaps


def _typical(gaps: Sequence[float]) -> float:
    """Half of all the time is spent in gaps that are at least as long."""
    ordered, half = sorted(gaps, reverse=True), sum(gaps) / 2
    spent = zip(ordered, itertools.accumulate(ordered), strict=True)
    return next(gap for gap, so_far in spent if so_far >= half)


def _gaps(events: Sequence[Event]) -> list[float]:
    """The seconds before each piece of work, since the last one or since the job started."""
    times = [*events[:1], *(event for event in events if event.is_work)]
    return [
        min(b.seconds - a.seconds, b.effort - a.effort + _EFFORT_LAG)
        if a.attempt == b.attempt
        else 0
        for a, b in itertools.pairwise(times)
    ]
