"""One trial of a job: aim the fault, run, measure what is still open, and judge."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from slurmfault import faults
from slurmfault._check import advice, judge
from slurmfault._check.aiming import time_limit
from slurmfault._check.aiming.baseline import Baseline, Plan, Untestable
from slurmfault._check.aiming.moments import Place
from slurmfault._check.context import Arm, TrialContext
from slurmfault._check.judge import Facts
from slurmfault._check.kinds import KINDS, Kind
from slurmfault._check.work.experiment import Laboratory, Struck
from slurmfault._check.work.kept import Kept, Proof
from slurmfault._check.work.sides import Use
from slurmfault._timeline import schedule as schedules
from slurmfault._timeline.schedule import Step
from slurmfault._trials.run import Run, Strike
from slurmfault._trials.verdicts import Trial, Verdict, severity

_MOST_AIMS = 3
# These act on a job that runs, and leave Slurm able to start the next attempt.
_LEAVE_LAUNCHES = (faults.Preempt, faults.TimeLimit, faults.NodeLoss, faults.FileError, faults.Kill)


class Tried(NamedTuple):
    plan: Plan
    run: Run
    facts: Facts


class WentWrong(Exception):
    """In a run that was only meant for comparison. That is a finding all the same."""

    def __init__(self, tried: Tried) -> None:
        self.tried = tried


def _first_requeue(run: Run) -> Strike | None:
    """For a fault that named no job, such as the loss of a node at a set time."""
    again = next((event for event in run.events if event.attempt), None)
    before = [e for e in run.events if again and (e.job, e.attempt) == (again.job, 0)]
    return Strike(before[-1].seconds, before[-1].job) if before else None


@dataclass
class _Reference:
    """The trial of a plain interruption, which shows others what a restart reads and keeps."""

    lock: threading.RLock = field(default_factory=threading.RLock)
    has_begun: bool = False
    is_claimed: bool = False
    trial: Trial | None = None
    proof: Proof | None = None


@dataclass(frozen=True)
class Trials:
    baseline: Baseline
    laboratory: Laboratory
    observe: Callable[[Run], Facts]
    run: Callable[[Arm, int, bool], Run]
    """Runs the job with time for that many faults, and if asked, again after a failure."""
    requeueing: str
    """An interruption after which this site runs a job again."""
    at_once: int = 1
    _reference: _Reference = field(default_factory=_Reference, init=False)

    def named(self, name: str) -> Trial:
        if name == self.requeueing and not self._reference.is_claimed:
            self._reference.is_claimed = True
            if trial := self._referred().trial:
                return trial
        try:
            return self._worst(name, KINDS[name])
        except Untestable as why:
            return Trial(fault=name, verdict=Verdict.NOT_TESTED, reason=str(why))

    def _worst(self, name: str, kind: Kind) -> Trial:
        """Of a fault's forms. One that could not be tried says nothing."""
        forms = [kind, *(replace(kind, plan=plan) for plan in kind.other_plans)]
        if not forms[1:]:
            return self.judged(name, self._single(kind), kind)
        with ThreadPoolExecutor(len(forms)) as threads:
            found = list(
                threads.map(lambda form: self.judged(name, self._single(form), form), forms)
            )
        return min([t for t in found if t.verdict is not Verdict.NOT_TESTED] or found, key=severity)

    def scheduled(self, steps: Sequence[Step], *, measures: bool = True) -> Trial:
        """Without `measures`, a run without trouble is unverified, and none is submitted again."""

        def arm(trial: TrialContext) -> None:
            trial.may_fail_launches = any(type(fault) not in _LEAVE_LAUNCHES for fault, _ in steps)
            schedules.inject_in_turn(steps, trial.inject)

        run = self.run(arm, len(steps), measures)
        facts = self.observe(run)
        if run.incident:  # tests of a schedule take `unverified` to mean that nothing broke
            facts = Facts(miss=run.incident)
        elif run.unfired and not facts.has_trouble:
            facts = replace(facts, miss=f"{run.unfired[0]} never fired.")
        tried = Tried(Plan("", arm), run, facts)
        strike = run.last_fault if self.laboratory.sides_of(run, run.last_fault) else None
        if (strike := strike or _first_requeue(run)) and measures:
            tried = self.measured(tried, Struck(run, strike, None), None, self._interrupted)
        elif strike:
            tried = tried._replace(facts=replace(facts, kept=Kept(None, "")))
        return self.judged(schedules.describe(steps), tried, None)

    def restart(self) -> Use | None:
        """What the job uses after an interruption, or None if it does not run again."""
        trial = self._referred().trial
        run = trial and trial.run and (trial.run.resubmission or trial.run)
        sides = run and self.laboratory.sides_of(run, run.first_fault)
        return sides.use() if sides and sides.ran_again else None

    def proof(self) -> Proof | None:
        """That the job keeps work, if a plain interruption shows it."""
        return self._referred().proof

    def _referred(self) -> _Reference:
        reference, kind = self._reference, KINDS[self.requeueing]
        with reference.lock, contextlib.suppress(Untestable):
            if not reference.has_begun:
                reference.has_begun = True
                tried = self._single(kind)
                again = self._resubmitted(tried, kind)
                reference.trial = self.judged(self.requeueing, tried, kind, again)
                kept = (again or tried).facts.kept
                reference.proof = kept and kept.proof
        return reference

    def _single(self, kind: Kind) -> Tried:
        tried = self._tried(kind, None)
        if kind.comes_again and self._was_outrun(tried):
            kind = replace(kind, plan=time_limit.plan_early_limit)
            tried = self._tried(kind, None)
        if kind.comes_again:
            self._require_the_limit(tried)
        if not (strike := tried.run.first_fault):
            return tried
        try:
            struck = Struck(tried.run, strike, tried.plan.place)
            sides = self.laboratory.sides_of(tried.run, strike)
            # A proof that is there anyway saves a run.
            proof = (
                self.proof() if self._reference.has_begun and sides and sides.ran_again else None
            )
            return self.measured(tried, struck, kind, partial(self.repeated, kind), proof)
        except WentWrong as finding:
            return finding.tried

    def _resubmitted(self, tried: Tried, kind: Kind | None) -> Tried | None:
        """The second submission of a run that failed, judged as if Slurm had requeued the job."""
        if not (run := tried.run.resubmission):
            return None
        again = Tried(
            tried.plan._replace(remark=""), run, tried.plan.review(run, self.observe(run))
        )
        if again.facts.has_trouble or not run.first_fault:
            return again
        struck = Struck(run, run.first_fault, tried.plan.place if kind else None)
        repeat = partial(self.repeated, kind, resubmitted=True) if kind else self._interrupted
        try:
            again = self.measured(again, struck, kind, repeat, self.proof())
        except WentWrong as finding:
            return finding.tried
        if again.facts.came_too_late:
            kept = Kept(1.0, "It had nothing left to do.")
            return again._replace(facts=replace(again.facts, came_too_late=False, kept=kept))
        return again

    def _tried(self, kind: Kind, place: Place | None) -> Tried:
        """If the job ends before the fault's moment, that is sought by its effort, and sooner."""
        baseline = self.baseline
        for _ in range(_MOST_AIMS):
            plan = kind.plan(baseline, place)
            run = self.run(plan.arm, 1, True)
            facts = plan.review(run, replace(self.observe(run), comes_again=kind.comes_again))
            if run.first_fault or facts.has_trouble or not plan.place:
                break
            baseline = replace(baseline, profile=baseline.profile.hastened())
        return Tried(plan, run, facts)

    def repeated(self, kind: Kind, place: Place, *, resubmitted: bool = False) -> Struck | None:
        tried = self._tried(kind, place)
        if tried.facts.miss or (kind.comes_again and self._was_outrun(tried)):
            return None
        if resubmitted and (again := tried.run.resubmission):
            tried = Tried(tried.plan, again, self.observe(again))
        if tried.facts.has_trouble:
            raise WentWrong(tried)
        return tried.run.first_fault and Struck(tried.run, tried.run.first_fault, tried.plan.place)

    def _interrupted(self, place: Place) -> Struck | None:
        with contextlib.suppress(WentWrong):  # which is not the doing of the trial's own fault
            return self.repeated(KINDS[self.requeueing], place, resubmitted=True)
        return None

    def measured(
        self,
        tried: Tried,
        struck: Struck,
        kind: Kind | None,
        repeat: Callable[[Place], Struck | None],
        proof: Proof | None = None,
        against: Place | None = None,
    ) -> Tried:
        facts, kills = tried.facts, bool(kind and kind.kills) or bool(tried.run.first_submission)
        if facts.miss or facts.has_trouble or not self.laboratory.sides_of(*struck[:2]):
            return tried
        if kills and self.laboratory.was_done(struck):
            return tried._replace(facts=replace(facts, came_too_late=True))

        def elsewhere(place: Place) -> Struck | None:
            """A fault in a write has only so many places."""
            is_same = kind and place != struck.place == kind.plan(self.baseline, place).place
            return None if is_same else repeat(place)

        kept = self.laboratory.measure(struck, elsewhere, kills=kills, proof=proof, against=against)
        return tried._replace(facts=replace(facts, kept=kept))

    def _was_outrun(self, tried: Tried) -> bool:
        return not tried.facts.has_trouble and time_limit.was_outrun(tried.run, self.baseline)

    def _require_the_limit(self, tried: Tried) -> None:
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

    def judged(
        self, name: str, tried: Tried, kind: Kind | None, again: Tried | None = None
    ) -> Trial:
        plan, run, facts = tried
        verdict, reason = judge.verdict(facts)
        sides = self.laboratory.sides_of(run, run.first_fault)
        resubmitted = None
        if again := again or self._resubmitted(tried, kind):
            resubmitted = self.judged(name, again, kind)
        elif verdict is Verdict.FAILED and facts.starts_over:
            why = "Its later attempt did all its work again."
            resubmitted = Trial(fault=name, verdict=Verdict.RESTARTED, reason=why, kept=0.0)
        mitigation = advice.mitigation(verdict, facts, kind, sides, self.baseline)
        if run.first_submission:
            mitigation = advice.after_resubmission(verdict, facts, sides, self.baseline)
        if run.first_submission and verdict in (Verdict.FAILED, Verdict.HUNG):
            reason = " ".join(
                [reason.replace(judge.NOT_RUN_AGAIN, ""), *advice.obstacles(run, self.baseline)]
            )
        return Trial(
            fault=name,
            verdict=verdict,
            reason=f"{reason} {plan.remark}".strip() if verdict is Verdict.SURVIVED else reason,
            kept=facts.kept and facts.kept.share,
            mitigation=mitigation,
            findings=judge.findings_of(run) if verdict.is_bad else (),
            aim=plan.aim,
            resubmitted=resubmitted,
            run=run,
        )
