"""Measure a job's work in every way that its clean runs allow: in lines, writes and time."""

import itertools
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from slurmfault._check.work.sides import Side, Sides
from slurmfault._trials.paths import shown
from slurmfault._trials.trace import PRINT, Event, Spent, by_family, common_glob, family, saves_in

NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_FEWEST_LINES = 3
_MOST_KINDS_OF_LINES = 10
_PROGRESS = "--progress"


class Amount(NamedTuple):
    before: float
    after: float


class Seconds(NamedTuple):
    effort: float
    elapsed: float
    computing: float

    @classmethod
    def of(cls, spent: Sequence[Spent]) -> "Seconds":
        computing, asleep = sum(s.computing for s in spent), sum(s.asleep for s in spent)
        return cls(computing + asleep, sum(s.elapsed for s in spent), computing)


_NO_TIME = Seconds(0, 0, 0)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """One run, on either side of its fault."""

    counts: Mapping[str, Amount] = field(default_factory=dict)
    effort: Amount
    """Seconds of computing and of sleep, which the machine's load hardly changes."""
    elapsed: Amount
    computing: float = 0
    """The part of the effort after the fault that is not sleep."""
    lead_in: Seconds = _NO_TIME
    """What a restart spent before it read its files, as on its imports."""
    has_saved: bool = True
    """Whether the job had written to any file."""


class Count(NamedTuple):
    """Something that each clean run does equally often."""

    whole: int
    noun: str
    steps: Sequence[str] = ()
    """What the job calls each of them, if it numbers them."""
    is_of_lines: bool = False


class Gauge:
    def __init__(self, clean: Sequence[Sides], progress: str | None) -> None:
        events = clean[-1].after.events
        starts = Counter(family(e.path) for e in events if e.op == "write" and not e.offset)
        self._rewritten = {name for name, count in starts.items() if count > 1}
        self._progress = re.compile(progress or "(?!)")
        first, lines = (self._lines(each.after) for each in clean)
        reports = [line for line in [*first, *lines] if self._progress.search(line)]
        # "epoch 3 is done already" matches the pattern too, but no clean run prints it.
        self._wordings = set(map(_wording, reports))
        self.has_progress = bool(reports)
        one, other = (self._counts(each.after) for each in clean)
        self.counts = {
            name: count
            for name, count in self._described(first, lines, events).items()
            if one[name] == other[name] == count.whole
        }
        """The most telling comes first."""
        self.clean = [self.read(each) for each in clean]

    def read(self, sides: Sides, fault_at: float = 0) -> Reading:
        before, after = sides.before, sides.after
        counts = self._counts(before), self._counts(after)
        # A job that has been warned may only be waiting for its end.
        files = [event for event in before.events if event.is_work and event.op != PRINT]
        until = max([fault_at, *(event.seconds for event in files)])
        done = Seconds.of([each for each in before.spent if each.seconds <= until])
        left = Seconds.of(after.spent)
        return Reading(
            counts={name: Amount(counts[0][name], counts[1][name]) for name in self.counts},
            effort=Amount(done.effort, left.effort),
            elapsed=Amount(done.elapsed, left.elapsed),
            computing=left.computing,
            lead_in=Seconds.of(sides.lead_in()),
            has_saved=bool(files),
        )

    def _lines(self, side: Side) -> list[str]:
        """Those of Slurm's logs, and of the files that the job only adds to."""
        texts = defaultdict(list)
        for event in side.events:
            if event.text and family(event.path) not in self._rewritten:
                texts[event.job, event.attempt, event.path].append(event.text)
        whole = [*side.lines, *map("".join, texts.values())]
        return [line for text in whole for line in text.splitlines()]

    def _steps(self, lines: Iterable[str]) -> list[str]:
        found = (
            m for s in lines for m in self._progress.finditer(s) if _wording(s) in self._wordings
        )
        return [" ".join(filter(None, match.groups())) or match[0] for match in found]

    def _counts(self, side: Side) -> Counter[str]:
        lines = self._lines(side)
        counts = Counter(map(template_of, lines))
        counts[_PROGRESS] = len(self._steps(lines))
        for save in saves_in(side.events, mapped=True):
            counts[save.family] += sum(event.op in ("write", "fsync") for event in save.events)
        return counts

    def _described(
        self, first: Sequence[str], lines: Sequence[str], events: Sequence[Event]
    ) -> dict[str, Count]:
        found = {}
        if len(steps := self._steps(lines)) > 1:
            found[_PROGRESS] = Count(len(steps), "steps", steps, True)
        for template, count in Counter(map(template_of, lines)).most_common(_MOST_KINDS_OF_LINES):
            if count >= _FEWEST_LINES and template:
                alike = ([s for s in each if template_of(s) == template] for each in (first, lines))
                one, other = alike
                noun = f"lines like {textwrap.shorten(other[0], 60, placeholder=' ...')!r}"
                found[template] = Count(count, noun, _step_numbers(one, other), True)
        found = dict(sorted(found.items(), key=lambda item: not item[1].steps))
        for name, saves in by_family(saves_in(events, mapped=True)).items():
            count = sum(e.op in ("write", "fsync") for save in saves for e in save.events)
            if count > 1:
                found[name] = Count(count, f"writes to {shown(common_glob(s.path for s in saves))}")
        return found


def template_of(line: str) -> str:
    return " ".join(NUMBER.sub("#", line).split())


def _wording(line: str) -> frozenset[str]:
    return frozenset(re.findall(r"\b[A-Za-z]{2,}\b", line))


def _step_numbers(first: Sequence[str], second: Sequence[str]) -> Sequence[str]:
    """The first column of whole numbers that rises, and is the same in both runs as no date is."""
    columns = (zip(*map(NUMBER.findall, lines), strict=False) for lines in (first, second))
    for one, other in zip(*columns, strict=False):
        is_whole = one == other and all(n.isdecimal() and len(n) < 19 for n in one)
        if is_whole and all(int(a) < int(b) for a, b in itertools.pairwise(one)):
            return list(one)
    return ()
