"""One trial of a job: aim the fault, run, measure what is still open, and judge."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from slurmfault._check import advice, judge
from slurmfault._check.aiming import time_limit
from slurmfault._check.aiming.baseline import Baseline, Plan, Untestable
from slurmfault._check.aiming.moments import Place
from slurmfault._check.judge import Facts
from slurmfault._check.kinds import KINDS, Kind
from slurmfault._check.runner import Arm, TrialContext
from slurmfault._check.work.experiment import Laboratory, Struck
from slurmfault._check.work.kept import Kept
from slurmfault._check.work.sides import Use
from slurmfault._timeline import schedule as schedules
from slurmfault._timeline.schedule import Step
from slurmfault._trials.run import Run, Strike
from slurmfault._trials.verdicts import Trial, Verdict

_MOST_AIMS = 3


class _Tried(NamedTuple):
    plan: Plan
    run: Run
    facts: Facts


class _WentWrong(Exception):
    """In a run that was only meant for comparison. That is a finding all the same."""


def _first_requeue(run: Run) -> Strike | None:
    """For a fault that named no job, such as the loss of a node at a set time."""
    again = next((event for event in run.events if event.attempt), None)
    before = [e for e in run.events if again and (e.job, e.attempt) == (again.job, 0)]
    return Strike(before[-1].seconds, before[-1].job) if before else None


@dataclass(frozen=True)
class Trials:
    baseline: Baseline
    laboratory: Laboratory
    observe: Callable[[Run], Facts]
    run: Callable[[Arm, int], Run]
    """Runs the job with time for that many faults."""
    requeueing: Kind
    """An interruption after which this site runs a job again."""

    def named(self, name: str) -> Trial:
        kind = KINDS[name]
        try:
            tried = self._tried(kind, None)
            if kind.comes_again and self._was_outrun(tried):
                kind = replace(kind, plan=time_limit.plan_early_limit)
                tried = self._tried(kind, None)
            if kind.comes_again:
                self._require_the_limit(tried)
        except Untestable as why:
            return Trial(fault=name, verdict=Verdict.NOT_TESTED, reason=str(why))
        if strike := tried.run.first_fault:
            struck = Struck(tried.run, strike, tried.plan.place)
            try:
                tried = self._measured(tried, struck, kind, partial(self._repeated, kind))
            except _WentWrong as finding:
                tried = finding.args[0]
        return self._judged(name, tried, kind)

    def scheduled(self, steps: Sequence[Step], *, measures: bool = True) -> Trial:
        """Without `measures`, a run without trouble is unverified."""

        def arm(trial: TrialContext) -> None:
            inject = partial(trial.cluster.inject, required=False)
            trial.injections += schedules.inject_in_turn(steps, inject)

        def repeat(place: Place) -> Struck | None:
            with contextlib.suppress(_WentWrong):  # which is not this schedule's doing
                return self._repeated(self.requeueing, place)
            return None

        run = self.run(arm, len(steps))
        facts = self.observe(run)
        if run.unfired and not facts.has_trouble:
            facts = replace(facts, miss=f"{run.unfired[0]} never fired.")
        tried = _Tried(Plan("", arm), run, facts)
        strike = run.last_fault if self.laboratory.sides_of(run, run.last_fault) else None
        if (strike := strike or _first_requeue(run)) and measures:
            tried = self._measured(tried, Struck(run, strike, None), None, repeat)
        elif strike:
            tried = tried._replace(facts=replace(facts, kept=Kept(None, "")))
        return self._judged(schedules.describe(steps), tried, None)

    def restart(self) -> Use | None:
        """What the job uses after an interruption, or None if it does not run again."""
        with contextlib.suppress(Untestable):
            run = self._tried(self.requeueing, None).run
            if (sides := self.laboratory.sides_of(run, run.first_fault)) and sides.ran_again:
                return sides.use()
        return None

    def _tried(self, kind: Kind, place: Place | None) -> _Tried:
        """If the job ends before the fault's moment, that is sought by its effort, and sooner."""
        baseline = self.baseline
        for _ in range(_MOST_AIMS):
            plan = kind.plan(baseline, place)
            run = self.run(plan.arm, 1)
            facts = replace(self.observe(run), comes_again=kind.comes_again)
            if run.first_fault or facts.has_trouble or not plan.place:
                break
            baseline = replace(baseline, profile=baseline.profile.hastened())
        return _Tried(plan, run, facts)

    def _repeated(self, kind: Kind, place: Place) -> Struck | None:
        tried = self._tried(kind, place)
        if tried.facts.miss or (kind.comes_again and self._was_outrun(tried)):
            return None
        if tried.facts.has_trouble:
            raise _WentWrong(tried)
        return tried.run.first_fault and Struck(tried.run, tried.run.first_fault, tried.plan.place)

    def _measured(
        self,
        tried: _Tried,
        struck: Struck,
        kind: Kind | None,
        repeat: Callable[[Place], Struck | None],
    ) -> _Tried:
        facts, kills = tried.facts, bool(kind and kind.kills)
        if facts.miss or facts.has_trouble or not self.laboratory.sides_of(*struck[:2]):
            return tried
        if kills and self.laboratory.was_done(struck):
            return tried._replace(facts=replace(facts, came_too_late=True))

        def elsewhere(place: Place) -> Struck | None:
            """A fault in a write has only so many places."""
            is_same = kind and place != struck.place == kind.plan(self.baseline, place).place
            return None if is_same else repeat(place)

        kept = self.laboratory.measure(struck, elsewhere, kills=kills)
        return tried._replace(facts=replace(facts, kept=kept))

    def _was_outrun(self, tried: _Tried) -> bool:
        return not tried.facts.has_trouble and time_limit.was_outrun(tried.run, self.baseline)

    def _require_the_limit(self, tried: _Tried) -> None:
        if self._was_outrun(tried):
            raise Untestable(
                "The job finished between the warning and the limit. Make it run longer."
            )
        has_timed_out = any(job.state == "TIMEOUT" for job in tried.run.jobs)
        if tried.facts.failure and has_timed_out and time_limit.has_own_timer(self.baseline):
            raise Untestable(
                "The job stops itself with a timer that the cluster's clock does not move. "
                "Set that timer to a few seconds, and the clean runs will go through it."
            )

    def _judged(self, name: str, tried: _Tried, kind: Kind | None) -> Trial:
        plan, run, facts = tried
        verdict, reason = judge.verdict(facts)
        sides = self.laboratory.sides_of(run, run.first_fault)
        return Trial(
            fault=name,
            verdict=verdict,
            reason=f"{reason} {plan.remark}".strip() if verdict is Verdict.SURVIVED else reason,
            kept=facts.kept and facts.kept.share,
            mitigation=advice.mitigation(verdict, facts, kind, sides, self.baseline),
            findings=judge.findings_of(run) if verdict.is_bad else (),
            aim=plan.aim,
            run=run,
        )
