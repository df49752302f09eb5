"""Compare the time that runs have left, by the two clocks that a job's work can follow.

Most jobs follow their effort. One that spins until a deadline follows the elapsed time, and its
effort falls with the load. The wrong clock says anything, so a verdict needs the word of both.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from slurmfault._check.work.gauge import Amount, Reading

Pair = tuple[Reading, Reading]

# How far one run's time may be off. Sleep is steadier than computing.
_COMPUTING_NOISE, _STEADY_NOISE, _LEAST_SECONDS = 0.25, 0.06, 0.1
LEAST_SPAN = 0.1


class Contrast(NamedTuple):
    """The time that a later fault saves, and the work between the faults, as shares of a run."""

    saved: float
    span: float
    noise: float

    @property
    def leans_to_less(self) -> bool:
        return self.saved >= max(self.span, LEAST_SPAN) / 3

    @property
    def is_nearer_to_less(self) -> bool:
        """The saving is nearer to all the work between the faults than to none of it."""
        return self.saved >= max(self.span, LEAST_SPAN) / 2

    @property
    def is_less(self) -> bool:
        return self.leans_to_less and self.saved > self.noise

    @property
    def is_clear(self) -> bool:
        """The saving needs no second witness, and can stand against a count."""
        return self.saved >= 1.5 * self.noise

    @property
    def is_upset(self) -> bool:
        """Far more is left after the later fault. Only load explains that."""
        return self.saved < -2 * self.noise

    @property
    def is_same(self) -> bool:
        return not self.leans_to_less and self.saved + self.noise < self.span * 2 / 3


class View(NamedTuple):
    near: Contrast
    """The late fault against the early one."""
    far: Contrast
    """The late fault against a clean run, which is like a fault at the start."""


class Clock(NamedTuple):
    clean: Sequence[Reading]
    start_up: float
    """As a share of a run."""
    is_of_effort: bool

    def amount(self, reading: Reading) -> Amount:
        whole = fmean(self.seconds(each).after for each in self.clean) or 1
        return Amount(*(side / whole for side in self.seconds(reading)))

    def seconds(self, reading: Reading) -> Amount:
        return reading.effort if self.is_of_effort else reading.elapsed

    @property
    def spread(self) -> float:
        first, second = (self.amount(each).after for each in self.clean)
        return abs(first - second)

    @property
    def is_unsteady(self) -> bool:
        return self.spread > self._usual_noise(self.clean[0])

    def view(self, pairs: Sequence[Pair]) -> View:
        return View(self._near([*map(_past_lead_in, pairs)]), self.far([late for _, late in pairs]))

    def far(self, readings: Sequence[Reading]) -> Contrast:
        before, after = map(fmean, zip(*map(self.amount, readings), strict=True))
        noise = self._noise(self.clean) / math.sqrt(len(readings))
        return Contrast(1 - after, min(before, 1) - self.start_up, noise)

    def _near(self, pairs: Sequence[Pair]) -> Contrast:
        amounts = [(self.amount(early), self.amount(late)) for early, late in pairs]
        savings = [early.after - late.after for early, late in amounts]
        usual = self._noise([each for pair in pairs for each in pair]) / math.sqrt(len(pairs))
        return Contrast(
            fmean(savings),
            fmean(late.before - early.before for early, late in amounts),
            max(usual, (max(savings) - min(savings)) / 2),  # pairs that disagree show their own
        )

    def _noise(self, readings: Sequence[Reading]) -> float:
        longest = max(readings, key=lambda each: self.amount(each).after)
        return max(self._usual_noise(longest), self.spread * self.amount(longest).after)

    def _usual_noise(self, reading: Reading) -> float:
        seconds = self.seconds(reading).after or 1
        computing = reading.computing if self.is_of_effort else 0
        off = _COMPUTING_NOISE * computing + _STEADY_NOISE * (seconds - computing) + _LEAST_SECONDS
        return off / seconds * self.amount(reading).after


def _past_lead_in(pair: Pair) -> Pair:
    """What is the same after both faults saves nothing, and would only add its noise."""
    shorter, longer = sorted(each.lead_in.effort for each in pair)
    if longer - shorter > _COMPUTING_NOISE * longer:
        return pair
    early, late = (
        replace(
            each,
            effort=Amount(each.effort.before, each.effort.after - each.lead_in.effort),
            elapsed=Amount(each.elapsed.before, each.elapsed.after - each.lead_in.elapsed),
            computing=each.computing - each.lead_in.computing,
        )
        for each in pair
    )
    return early, late


def witnesses(clean: Sequence[Reading], start_up: float) -> list[Clock]:
    """Both, the effort first, unless the clean runs show that the job does not follow one."""
    effort, elapsed = Clock(clean, start_up, True), Clock(clean, start_up, False)
    if elapsed.is_unsteady:
        return [effort] if elapsed.spread > effort.spread else [effort, elapsed]
    return [elapsed] if effort.is_unsteady else [effort, elapsed]


def of_sleep(clean: Sequence[Reading], pairs: Sequence[Pair]) -> View:
    """The effort that is left, without its computing. The spans mean nothing."""

    def asleep(reading: Reading) -> Reading:
        left = Amount(0, reading.effort.after - reading.computing)
        return Reading(effort=left, elapsed=left)

    sleeps = [(asleep(early), asleep(late)) for early, late in map(_past_lead_in, pairs)]
    return Clock([*map(asleep, clean)], 0, True).view(sleeps)
