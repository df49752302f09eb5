"""Judge whether a job keeps its work. docs/check.md states these rules.

A job that resumes has less left to do after a late fault than after an early one. One that starts
over has the same left after both, whatever it skips at each start.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from slurmfault._check.work.gauge import Amount, Count, Reading
from slurmfault._trials.verdicts import Judge

# How far one run's effort may be off. Sleep is steadier than computing.
_COMPUTING_NOISE, _SLEEP_NOISE, _LEAST_NOISE = 0.25, 0.06, 0.1
# A save that is tried again is no work done twice.
_RETRIES = 0.15


class Contrast(NamedTuple):
    """The time that a later fault saves, against the work that lies between the two faults."""

    saved: float
    span: float
    noise: float

    @property
    def leans_to_less(self) -> bool:
        return self.saved >= self.span / 3

    @property
    def is_less(self) -> bool:
        return self.leans_to_less and self.saved > self.noise

    @property
    def is_same(self) -> bool:
        return not self.leans_to_less and self.saved + self.noise < self.span * 2 / 3


@dataclass(frozen=True, kw_only=True)
class Experiment:
    counts: Mapping[str, Count]
    clean: Sequence[Reading]
    trial: Reading
    was_interrupted: bool = True
    start_up: float = 0
    pairs: Sequence[tuple[Reading, Reading]] = ()
    """The same fault, early and late."""

    @cached_property
    def whole(self) -> float:
        return fmean(each.effort.after for each in self.clean)

    @cached_property
    def fewer(self) -> list[str]:
        """The counts of which clearly less was left after each late fault."""

        def is_fewer(early: Amount, late: Amount) -> bool:
            return early.after - late.after >= max(1, (late.before - early.before) / 3)

        return [n for n in self.counts if all(is_fewer(*pair) for pair in self._amounts(n))]

    @cached_property
    def as_many(self) -> list[str]:
        """The counts that grew between the faults, and of which no less was left."""
        return [
            name
            for name in self.counts
            if all(b.before > a.before and b.after >= a.after for a, b in self._amounts(name))
        ]

    @cached_property
    def effort(self) -> Contrast:
        early, late = zip(*self.pairs, strict=True)
        span = fmean(b.effort.before - a.effort.before for a, b in self.pairs)
        saved = fmean(a.effort.after - b.effort.after for a, b in self.pairs)
        return Contrast(saved, max(span, self.whole / 10), self._noise(early + late, len(late)))

    @cached_property
    def elapsed_falls(self) -> bool:
        """A second witness, for a job whose effort depends on the load, as when it spins."""
        saved = fmean(a.elapsed.after - b.elapsed.after for a, b in self.pairs)
        return saved >= self.effort.span / 3

    @cached_property
    def late_against_clean(self) -> Contrast:
        return self.against_clean([late for _, late in self.pairs])

    def against_clean(self, readings: Sequence[Reading]) -> Contrast:
        """A clean run is like one that is interrupted as soon as it has started."""
        before = min(self.whole, fmean(each.effort.before for each in readings))
        saved = self.whole - fmean(each.effort.after for each in readings)
        span = max(before - self.start_up, self.whole / 10)
        return Contrast(saved, span, self._noise(self.clean, len(readings)))

    def _amounts(self, name: str) -> list[tuple[Amount, Amount]]:
        return [(early.counts[name], late.counts[name]) for early, late in self.pairs]

    def _noise(self, readings: Sequence[Reading], repeats: int) -> float:
        most = max(readings, key=lambda each: each.effort.after)
        asleep = most.effort.after - most.computing
        usual = _COMPUTING_NOISE * most.computing + _SLEEP_NOISE * asleep + _LEAST_NOISE
        first, second = (each.effort.after for each in self.clean)
        seen = abs(first - second) * min(1, most.effort.after / (self.whole or 1))
        return max(usual, seen) / math.sqrt(repeats)


class Kept(NamedTuple):
    share: float | None
    """None where the evidence cannot tell, and 0 for a job that starts over."""
    evidence: str


#: What the trial shows by itself, and what it shows beside the same fault at another moment.
ALONE, PAIRED = Judge[Experiment, bool](), Judge[Experiment, bool]()


def decide(facts: Experiment) -> Kept | None:
    """None if it takes another pair of runs."""
    for is_kept, evidence in (PAIRED if facts.pairs else ALONE).matches(facts):
        if not is_kept:
            return Kept(0, evidence)
        return _figure(facts, evidence) if facts.pairs else Kept(1, evidence)
    return None


@ALONE.rule(True)
def it_did_nothing_twice(facts: Experiment) -> str | None:
    if facts.was_interrupted:
        return None
    for name, count in facts.counts.items():
        retries = 0 if count.is_of_lines else max(1, _RETRIES * count.whole)
        if sum(facts.trial.counts[name]) > count.whole + retries:
            return None
    contrast = facts.against_clean([facts.trial])
    is_counted = any(amount.before for amount in facts.trial.counts.values())
    is_timed = contrast.saved >= (1 - _RETRIES) * facts.trial.effort.before - contrast.noise
    return "It carried on." if is_counted or (is_timed and contrast.leans_to_less) else None


@ALONE.rule(False)
def it_had_saved_nothing(facts: Experiment) -> str | None:
    is_bare = facts.was_interrupted and not facts.trial.has_saved
    if is_bare and not facts.against_clean([facts.trial]).is_less:
        return "It had saved nothing, and did all its work again."
    return None


@ALONE.rule(False)
def it_did_everything_again(facts: Experiment) -> str | None:
    begun = [name for name, amount in facts.trial.counts.items() if amount.before]
    contrast = facts.against_clean([facts.trial])
    is_all = all(facts.trial.counts[name].after >= c.whole for name, c in facts.counts.items())
    if begun and is_all and contrast.saved < contrast.span / 6:
        count = facts.counts[begun[0]]
        return f"After the fault it went through all its {count.whole} {count.noun} again."
    return None


@PAIRED.rule(True)
def counts_and_time_agree_that_less_is_left(facts: Experiment) -> str | None:
    if facts.fewer and facts.effort.leans_to_less and facts.late_against_clean.leans_to_less:
        return _counted(facts, facts.fewer[0])
    return None


@PAIRED.rule(True)
def time_shows_that_less_is_left(facts: Experiment) -> str | None:
    is_undisputed = not facts.as_many or len(facts.pairs) > 1
    return _timed(facts) if facts.effort.is_less and facts.elapsed_falls and is_undisputed else None


@PAIRED.rule(False)
def counts_show_that_as_much_is_left(facts: Experiment) -> str | None:
    is_disputed = facts.effort.leans_to_less and (facts.elapsed_falls or len(facts.pairs) < 2)
    if facts.as_many and not facts.fewer and not is_disputed:
        return f"It starts over. {_counted(facts, facts.as_many[0])}"
    return None


@PAIRED.rule(False)
def time_shows_that_as_much_is_left(facts: Experiment) -> str | None:
    """This holds against the counts: a job may do its work again, and not say or save it."""
    is_same = facts.effort.is_same or facts.late_against_clean.is_same
    if is_same and not facts.effort.leans_to_less and not facts.elapsed_falls:
        return f"It starts over. {_timed(facts)}"
    return None


@PAIRED.rule(True)
def counts_repeat_where_time_is_too_coarse(facts: Experiment) -> str | None:
    """As for a job that spends most of its time on starting, or whose effort follows the load."""
    far = facts.late_against_clean
    is_possible = far.leans_to_less or far.noise > far.span * 2 / 3
    if len(facts.pairs) > 1 and facts.fewer and is_possible:
        return _counted(facts, facts.fewer[0])
    return None


def _counted(facts: Experiment, name: str) -> str:
    early, late = (each.counts[name].after for each in facts.pairs[0])
    count = facts.counts[name]
    return (
        f"Of its {count.whole} {count.noun}, it had {early:g} left after an earlier fault, and "
        f"{late:g} after a later one."
    )


def _timed(facts: Experiment) -> str:
    early, late = (fmean(r.effort.after for r in each) for each in zip(*facts.pairs, strict=True))
    return (
        f"Of its {facts.whole:.1f} s of work, it had {early:.1f} s left after an earlier fault, "
        f"and {late:.1f} s after a later one."
    )


def _figure(facts: Experiment, evidence: str) -> Kept:
    """The share of the trial's own run, by the finest measure that it has."""
    contrast = facts.against_clean([facts.trial])
    saved = contrast.saved
    for name in facts.fewer:
        count, (before, after) = facts.counts[name], map(int, facts.trial.counts[name])
        skipped = count.whole - after
        if count.is_of_lines and 0 < skipped <= before:
            if count.steps and before <= count.whole:
                stopped, resumed = count.steps[before - 1], count.steps[skipped - 1]
                evidence = f"It stopped at step {stopped}, and went on from step {resumed}."
            return Kept(
                round(skipped / before, 2), f"{evidence[:-1]}; {skipped / before:.0%} kept."
            )
        if name == facts.fewer[0]:
            saved = (facts.whole - facts.start_up) * skipped / count.whole
    if facts.fewer and saved <= 0:
        return Kept(0, "It did all its work again, although it keeps some after a later fault.")
    share = min(1, max(0.05, round(saved / contrast.span * 20) / 20))
    return Kept(share, f"{evidence[:-1]}; about {share:.0%} kept.")
