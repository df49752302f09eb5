"""Judge whether a job keeps its work. docs/check.md states these rules.

A job that resumes has less left to do after a late fault than after an early one. One that starts
over has the same left after both, whatever it skips at each start.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean
from typing import NamedTuple

from slurmfault._check.work import clocks
from slurmfault._check.work.clocks import LEAST_SPAN, Clock, Contrast, Pair, View
from slurmfault._check.work.gauge import Amount, Count, Reading
from slurmfault._trials.verdicts import Judge

# A save that is tried again is no work done twice.
_RETRIES = 0.15


class Proof(NamedTuple):
    """A run of which an experiment has shown that it went on from saved work."""

    reading: Reading
    counts: Sequence[str]
    """Those that showed it."""


@dataclass(frozen=True, kw_only=True)
class Experiment:
    counts: Mapping[str, Count]
    clean: Sequence[Reading]
    trial: Reading
    ran_again: bool = True
    kills: bool = False
    """Whether the fault ends a process."""
    start_up: float = 0
    """The share of a run that is no step of the work."""
    pairs: Sequence[Pair] = ()
    """The same fault, early and late."""
    proof: Proof | None = None
    """Of another fault."""

    @cached_property
    def clocks(self) -> list[Clock]:
        return clocks.witnesses(self.clean, self.start_up)

    @cached_property
    def alone(self) -> list[Contrast]:
        """The trial against a clean run, by each clock."""
        return [clock.far([self.trial]) for clock in self.clocks]

    @property
    def is_repeated(self) -> bool:
        return len(self.pairs) > 1

    def each_clock(self, holds: Callable[[View], bool]) -> bool:
        """The first clock must show it over all pairs. Load upsets the other, so one pair does."""
        first, *others = self.clocks
        return holds(first.view(self.pairs)) and all(
            any(holds(clock.view([pair])) for pair in self.pairs) for clock in others
        )

    @property
    def lie_apart(self) -> bool:
        """Faults that were aimed by a count that goes by the clock may have come at one place."""
        return self.each_clock(lambda view: view.near.span > LEAST_SPAN)

    @cached_property
    def fewer(self) -> list[str]:
        """The counts of which clearly less was left after each late fault.

        More than a whole run's worth is the load's doing, so a fall from there is no saving.
        """

        def is_fewer(name: str, early: Amount, late: Amount) -> bool:
            fall = min(early.after, self.counts[name].whole) - late.after
            return fall >= max(1, (late.before - early.before) / 3)

        if not self.pairs:
            return [n for n in self.proof.counts if n in self.counts] if self.proof else []
        return [n for n in self.counts if all(is_fewer(n, *pair) for pair in self.amounts(n))]

    @cached_property
    def as_many(self) -> list[str]:
        """The counts of steps of which just as much was left after both faults.

        A count is of steps if it grew between the faults, or if it is numbered: a job's buffer can
        hold its lines back.
        """
        return [
            name
            for name, count in self.counts.items()
            if all(
                b.after == a.after and (b.before > a.before or count.steps)
                for a, b in self.amounts(name)
            )
        ]

    def amounts(self, name: str) -> list[tuple[Amount, Amount]]:
        return [(early.counts[name], late.counts[name]) for early, late in self.pairs]

    def left(self, name: str) -> tuple[float, float]:
        """The share of a count that is left after the early fault, and after the late one."""
        sides = zip(*self.amounts(name), strict=True)
        early, late = (fmean(a.after for a in side) / self.counts[name].whole for side in sides)
        return early, late


class Kept(NamedTuple):
    share: float | None
    """None where the evidence cannot tell, and 0 for a job that starts over."""
    evidence: str
    proof: Proof | None = None


#: What the trial shows by itself, and what it shows beside the same fault at another moment.
ALONE, PAIRED = Judge[Experiment, bool](), Judge[Experiment, bool]()


def decide(facts: Experiment) -> Kept | None:
    """None if it takes another pair of runs."""
    for is_kept, evidence in (PAIRED if facts.pairs else ALONE).matches(facts):
        if not is_kept:
            return Kept(0.0, evidence)
        return _figure(facts, evidence) if facts.pairs or facts.ran_again else Kept(1.0, evidence)
    return None


@ALONE.rule(True)
def it_did_nothing_twice(facts: Experiment) -> str | None:
    if facts.ran_again or facts.kills:
        return None
    for name, count in facts.counts.items():
        retries = 0 if count.is_of_lines else max(1, _RETRIES * count.whole)
        if sum(facts.trial.counts[name]) > count.whole + retries:
            return None
    is_counted = any(amount.before for amount in facts.trial.counts.values())
    is_timed = all(each.saved >= each.span * 2 / 3 for each in facts.alone)
    return "It carried on." if is_counted or is_timed else None


@ALONE.rule(True)
def no_more_is_left_than_where_work_was_kept(facts: Experiment) -> str | None:
    """Time has borne out the counts of that run, so it is asked again only where it had none."""
    if not (facts.ran_again and (proof := facts.proof)):
        return None
    if any(facts.trial.counts[n].after > proof.reading.counts[n].after for n in facts.fewer):
        return None
    for clock, own in zip(facts.clocks, facts.alone, strict=True) if not facts.fewer else ():
        if not own.is_less or clock.far([proof.reading]).saved - own.saved > own.noise / 2:
            return None
    return "It had no more left to do than after a fault at which it keeps its work."


@ALONE.rule(False)
def it_had_saved_nothing(facts: Experiment) -> str | None:
    if (
        facts.ran_again
        and not facts.trial.has_saved
        and not all(each.is_less for each in facts.alone)
    ):
        return "It had saved nothing, and did all its work again."
    return None


@ALONE.rule(False)
def it_did_everything_again(facts: Experiment) -> str | None:
    begun = [name for name, amount in facts.trial.counts.items() if amount.before]
    is_all = all(facts.trial.counts[name].after == c.whole for name, c in facts.counts.items())
    if begun and is_all and all(each.is_same for each in facts.alone):
        count = facts.counts[begun[0]]
        return f"After the fault it went through all its {count.whole} {count.noun} again."
    return None


@PAIRED.rule(True)
def counts_show_that_less_is_left(facts: Experiment) -> str | None:
    """Time must bear that out, since a job may do its work again, and not say or save it.

    Unless the job numbers them, a count may also go by the clock, and so fall with the load.
    """
    proved = facts.proof.counts if facts.proof else ()
    for name in facts.fewer:
        agrees = partial(_bears_out, facts, name)
        if name in proved or _sleeps_less(facts, name) or facts.each_clock(agrees):
            return _counted(facts, name)
    return None


def _sleeps_less(facts: Experiment, name: str) -> bool:
    """Neither load nor a long import changes a job's sleep, so that can bear out its steps."""
    near, far = clocks.of_sleep(facts.clean, facts.pairs)
    early, late = facts.left(name)
    is_less = near.saved >= max(near.noise, (early - late) / 2)
    return bool(facts.counts[name].steps) and is_less and far.saved >= (1 - late) * 2 / 3


def _bears_out(facts: Experiment, name: str, view: View) -> bool:
    (near, far), count = view, facts.counts[name]
    skipped = (1 - facts.start_up) * (1 - facts.left(name)[1])
    if not count.steps and (
        near.span <= LEAST_SPAN * (1 - facts.start_up) or (facts.as_many and not near.is_clear)
    ):
        return False
    # A slow start makes `far` coarse. Beside a clear saving, it only must not deny the count.
    least = skipped * 2 / 3 - far.noise if near.is_clear else max(skipped * 2 / 3, far.noise)
    return near.is_less and far.saved >= least


@PAIRED.rule(True)
def time_shows_that_less_is_left(facts: Experiment) -> str | None:
    """Against a count it must show most of the saving, and even an unsteady effort has a say."""
    is_less = facts.each_clock(lambda view: view.near.is_less and view.far.is_less)
    is_sure = facts.is_repeated or facts.clocks[0].is_of_effort
    if facts.as_many:
        near, far = Clock(facts.clean, facts.start_up, is_of_effort=True).view(facts.pairs)
        is_most = near.saved >= near.span * 2 / 3 and near.is_clear
        is_sure = facts.is_repeated and is_most and far.is_nearer_to_less
    return _timed(facts) if is_less and is_sure else None


@PAIRED.rule(False)
def counts_show_that_as_much_is_left(facts: Experiment) -> str | None:
    """Time must not deny it, since a job may also print a line for each step that it skips."""

    def allows(view: View) -> bool:
        """Numbered steps that repeat outweigh one sign."""
        leans, saves_much = view.near.leans_to_less, view.far.saved > view.far.span * 2 / 3
        if not facts.is_repeated:
            return not (leans or saves_much)
        return not leans or (bool(facts.counts[telling[0]].steps) and not saves_much)

    def tells(name: str) -> bool:
        """A count that goes by the clock can be the same by chance, unless all of it is left."""
        count, amounts = facts.counts[name], facts.amounts(name)
        if any(late.before - early.before < LEAST_SPAN * count.whole for early, late in amounts):
            return False
        if all(late.after >= count.whole for _, late in amounts):
            is_borne_out = facts.clocks[0].view(facts.pairs).far.is_same
            return bool(count.steps) or (facts.lie_apart and is_borne_out)
        return bool(count.steps) or (facts.lie_apart and facts.is_repeated)

    telling = [*filter(tells, facts.as_many)]
    if telling and not facts.fewer and facts.each_clock(allows):
        return f"It starts over. {_counted(facts, telling[0])}"
    return None


@PAIRED.rule(False)
def time_shows_that_as_much_is_left(facts: Experiment) -> str | None:
    def claimed(name: str) -> tuple[float, float]:
        """The time that the count saves between the faults, and before the later one."""
        early, late = facts.left(name)
        return (1 - facts.start_up) * (early - late), (1 - facts.start_up) * (1 - late)

    # Time cannot deny a count whose saving is too small for it to see.
    between, before = max(map(claimed, facts.fewer), default=(1 - facts.start_up, 1))

    # If the job skips something, any clock can dispute that it is only a warm-up.
    is_disputed = any(clock.view(facts.pairs).near.is_less for clock in facts.clocks)

    def is_same(view: View) -> bool:
        near, far = view
        if near.is_upset or near.leans_to_less:
            return False
        if far._replace(span=min(far.span, before)).is_same:
            return True
        is_close = near._replace(span=min(near.span, between)).is_same
        return is_close and far.saved < far.span * 2 / 3 and not is_disputed

    # Against a count it takes more than one slow run, and then even an unsteady clock has a say.
    elapsed = Clock(facts.clean, facts.start_up, is_of_effort=False)
    is_denied = not facts.is_repeated or all(
        elapsed.far([late]).leans_to_less for _, late in facts.pairs
    )
    # So it does if the trial itself took less than a clean run.
    is_early = not facts.is_repeated and facts.alone[0].leans_to_less
    if facts.each_clock(is_same) and not (is_early or (facts.fewer and is_denied)):
        return f"It starts over. {_timed(facts)}"
    return None


def _counted(facts: Experiment, name: str) -> str:
    early, late = (each.counts[name].after for each in facts.pairs[0])
    count = facts.counts[name]
    return (
        f"Of its {count.whole} {count.noun}, it had {early:g} left after an earlier fault, and "
        f"{late:g} after a later one."
    )


def _timed(facts: Experiment) -> str:
    sides = (facts.clean, *zip(*facts.pairs, strict=True))
    whole, early, late = (fmean(facts.clocks[0].seconds(r).after for r in each) for each in sides)
    return (
        f"Of its {whole:.1f} s of work, it had {early:.1f} s left after an earlier fault, and "
        f"{late:.1f} s after a later one."
    )


def _figure(facts: Experiment, evidence: str) -> Kept:
    """The share of the trial's own run, by the finest measure that it has."""
    saved, span, _ = min(facts.clocks, key=lambda clock: clock.spread).far([facts.trial])
    skips = {n: facts.counts[n].whole - int(facts.trial.counts[n].after) for n in facts.fewer}
    if skips and max(skips.values()) <= 0 and all(each.is_same for each in facts.alone):
        return Kept(0.0, "It did all its work again, although it keeps some after a later fault.")
    for name, skipped in skips.items():
        count, before = facts.counts[name], int(facts.trial.counts[name].before)
        if count.is_of_lines and 0 < skipped <= before <= count.whole:
            if count.steps:
                stopped, resumed = count.steps[before - 1], count.steps[skipped - 1]
                evidence = f"It stopped at step {stopped}, and went on from step {resumed}."
            share = skipped / before
            return Kept(round(share, 2), f"{evidence[:-1]}; {share:.0%} kept.")
    if skips and (own := facts.alone[0]).noise > own.span / 2:
        # Time is too coarse for a figure, but it has borne out these counts.
        span = own.span
        saved = (1 - facts.start_up) * max(
            n / facts.counts[name].whole for name, n in skips.items()
        )
    share = min(1.0, max(0.05, round(saved / max(span, LEAST_SPAN) * 20) / 20))
    return Kept(share, f"{evidence[:-1]}; about {share:.0%} kept.")
