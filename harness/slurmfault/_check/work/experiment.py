"""Run a trial's fault again at other moments, until it is clear whether the job keeps its work."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from slurmfault._check.aiming.moments import Place
from slurmfault._check.aiming.profile import Profile
from slurmfault._check.work import kept, sides
from slurmfault._check.work.gauge import Gauge, Reading
from slurmfault._check.work.kept import Experiment, Kept, Proof
from slurmfault._check.work.sides import Sides
from slurmfault._trials.run import Run, Strike
from slurmfault._trials.trace import saves_in

_MOST_PAIRS = 3

_NO_OTHER_MOMENT = "The job has no second moment to interrupt, so it is open whether it keeps work."
_UNCLEAR = "Its runs vary too much to tell whether it keeps its work."
_REMEDY = "Give it more steps, and print a line for each."


class Struck(NamedTuple):
    """A run in which a fault fired."""

    run: Run
    strike: Strike
    place: Place | None


class _Measured(NamedTuple):
    reading: Reading
    saving: list[float]
    """The job's effort at each operation on its checkpoints before the fault."""

    def has_saved_since(self, early: "_Measured") -> bool:
        """How often a job saves can go by the clock, and so may its effort. So both must agree."""
        own, other, last = self.reading, early.reading, max(self.saving, default=0)
        elapsed = last / (own.effort.before or 1) * own.elapsed.before
        is_later = last > other.effort.before and elapsed > other.elapsed.before
        return is_later or len(self.saving) > len(early.saving)


#: Runs the job under the same fault at another place. None if the fault did not strike there.
Repeat = Callable[[Place], Struck | None]


class Laboratory:
    def __init__(self, first: Run, second: Run, profile: Profile, progress: str | None) -> None:
        self._clean, self._profile, self._progress = (first, second), profile, progress
        self._known = {job.work for job in second.jobs}

    def gauge(self, work: sides.Work) -> Gauge:
        return Gauge([sides.whole(run, work) for run in self._clean], self._progress)

    def sides_of(self, run: Run, strike: Strike | None) -> Sides | None:
        return sides.around(run, strike, self._known) if strike else None

    def was_done(self, struck: Struck) -> bool:
        """Whether the job had made its last save before the fault ended its attempt."""
        around, last = self.sides_of(struck.run, struck.strike), self._profile.last_save
        if not (around and last):
            return False
        done, wanted = (
            sum(save.size for save in saves if save.family == last.family)
            for saves in (saves_in(around.before.events), self._profile.saves)
        )
        return done >= wanted and not any(event.op == "write" for event in around.after.events)

    def measure(
        self,
        trial: Struck,
        repeat: Repeat,
        *,
        kills: bool,
        proof: Proof | None = None,
        against: Place | None = None,
    ) -> Kept:
        """A trial without a place, as under a schedule, is compared with two runs of `repeat`.

        `against` is the one other place to compare with, which lies before any checkpoint.
        """
        around = self.sides_of(trial.run, trial.strike)
        target = next(job for job in trial.run.jobs if job.number == trial.strike.job)
        assert around
        gauge = self.gauge(target.work if target.work in self._known else self._profile.job.work)
        facts = Experiment(
            counts=gauge.counts,
            clean=gauge.clean,
            trial=gauge.read(around, trial.strike.seconds),
            ran_again=around.ran_again,
            kills=kills,
            proof=proof,
            start_up=self._profile.start_up / (gauge.clean[-1].effort.after or 1),
        )
        if decided := kept.decide(facts):
            return decided._replace(proof=proof)
        if not trial.place:
            middle = self._profile.middle()
            if not (stand_in := middle and repeat(middle.place)):
                return Kept(None, f"{_NO_OTHER_MOMENT} {_REMEDY}")
            trial = stand_in
        return self._compare(facts, gauge, trial, repeat, against)

    def _compare(
        self, facts: Experiment, gauge: Gauge, trial: Struck, repeat: Repeat, against: Place | None
    ) -> Kept:
        around, place = self.sides_of(trial.run, trial.strike), trial.place
        assert around
        assert place
        others, checkpoints = (
            ([against], ()) if against else self._profile.others(place, around.use())
        )

        def read(struck: Struck | None) -> _Measured | None:
            around = struck and self.sides_of(struck.run, struck.strike)
            if not (struck and around) or self.was_done(struck):
                return None
            saves = (
                s for s in saves_in(around.before.events, mapped=True) if s.family in checkpoints
            )
            saving = [event.effort for save in saves for event in save.events]
            return _Measured(gauge.read(around, struck.strike.seconds), saving)

        here = read(trial)
        for _ in range(_MOST_PAIRS):
            there = None
            while others and not (there := read(repeat(others[0]))):
                del others[0]
            if not (there and (here := here or read(repeat(place)))):
                break
            early, late = (here, there) if place < others[0] else (there, here)
            here = None
            if checkpoints and not late.has_saved_since(early):
                continue
            facts = replace(facts, pairs=[*facts.pairs, (early.reading, late.reading)])
            if decided := kept.decide(facts):
                proof = Proof((early if early.saving else late).reading, facts.fewer)
                return decided._replace(proof=proof if decided.share else None)
        return Kept(None, f"{_UNCLEAR if others else _NO_OTHER_MOMENT} {_REMEDY}")
