"""The trial `kill-mid-write`: a run for each state, and the verdict of the worst."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from slurmfault._check import advice, judge
from slurmfault._check.aiming.baseline import Plan, Untestable
from slurmfault._check.aiming.moments import Place
from slurmfault._check.crashes.recording import Crash, Crashes, crashes_of
from slurmfault._check.kinds import KINDS, Kind
from slurmfault._check.trials import Trials, Tried, WentWrong
from slurmfault._check.work.experiment import Struck
from slurmfault._trials.verdicts import Trial, Verdict, severity


def in_each_state(trials: Trials, name: str) -> Trial:
    kind = KINDS[name]
    try:
        crashes = crashes_of(trials.baseline)
    except Untestable as why:
        return Trial(fault=name, verdict=Verdict.NOT_TESTED, reason=str(why))
    chosen = crashes.tried
    with ThreadPoolExecutor(trials.at_once) as threads:
        found = list(threads.map(partial(_run, trials), (crash.plan for crash in chosen)))
    if crashes.has_a_checkpoint and not any(each.facts.has_trouble for each in found):
        found = list(_with_kept_work(trials, found, kind, crashes))
    judged = [
        _judged(trials, name, tried, crash)
        for tried, crash in _worth_judging(trials, list(zip(found, chosen, strict=False)))
    ]
    broken = sum(each.facts.has_trouble for each in found)
    return _summed_up(name, judged, broken, len(chosen), crashes)


def _run(trials: Trials, plan: Plan) -> Tried:
    """A job that saves by the clock may get past the state, so that has a second chance."""
    for _ in range(2):
        run = trials.run(plan.arm, 1, True)
        tried = Tried(plan, run, trials.observe(run))
        if run.first_fault or tried.facts.has_trouble:
            break
    return tried


def _with_kept_work(
    trials: Trials, found: Sequence[Tried], kind: Kind, crashes: Crashes
) -> Iterator[Tried]:
    """The first run shows whether the job keeps work. In each other state it must keep some too."""
    proof, against = trials.proof(), None
    for tried in found:

        def repeat(place: Place, plan: Plan = tried.plan) -> Struck | None:
            is_own = place == plan.place
            return trials.repeated(replace(kind, plan=lambda *_: plan) if is_own else kind, place)

        if tried.run.first_fault and tried.plan.place:
            struck = Struck(tried.run, tried.run.first_fault, tried.plan.place)
            try:
                tried = trials.measured(tried, struck, kind, repeat, proof, against)
            except WentWrong as finding:
                tried = finding.tried
        yield tried
        if (kept := tried.facts.kept) and not kept.share:
            return
        if kept and not against:
            proof, against = kept.proof, crashes.before_any_checkpoint


def _worth_judging(
    trials: Trials, found: Sequence[tuple[Tried, Crash]]
) -> Sequence[tuple[Tried, Crash]]:
    """How much a second sbatch keeps takes further runs, so it is asked of one failure only."""

    def is_beyond_mending(tried: Tried) -> bool:
        return bool(tried.run.resubmission and trials.observe(tried.run.resubmission).has_trouble)

    troubled = [each for each in found if each[0].facts.has_trouble]
    troubled.sort(key=lambda each: judge.verdict(each[0].facts)[0].rank)
    return [each for each in found if is_beyond_mending(each[0])] or troubled[:1] or found


def _judged(trials: Trials, name: str, tried: Tried, crash: Crash) -> Trial | None:
    """None for a state that did no harm, and in which there was no work to keep."""
    facts, kind = tried.facts, KINDS[name]
    if not (facts.has_trouble or facts.miss or facts.kept):
        return None
    trial = trials.judged(name, tried, kind)
    is_of_the_state = tried.plan is crash.plan and not facts.is_flaky
    if is_of_the_state and crash.flaw and (trial.verdict.is_bad or facts.starts_over):
        module = advice.in_python(kind, trials.baseline) if crash.flaw.needs_atomic_saves else []
        again = trial.resubmitted and replace(trial.resubmitted, mitigation=None)
        trial = replace(trial, mitigation=" ".join([crash.flaw.advice, *module]), resubmitted=again)
    return trial


def _summed_up(
    name: str, judged: Sequence[Trial | None], broken: int, count: int, crashes: Crashes
) -> Trial:
    found = [trial for trial in judged if trial]
    if not found:
        reason = (
            f"It breaks in none of {count} states of its saves, but it saves no regular "
            "checkpoint, so there is no earlier good save to lose."
        )
        return Trial(fault=name, verdict=Verdict.NOT_TESTED, reason=reason)
    worst = min(found, key=severity)
    if worst.verdict is Verdict.NOT_TESTED:
        reason = f"No run came to this state of a save: {worst.aim}."
        return replace(worst, verdict=Verdict.UNVERIFIED, reason=reason)
    if worst.verdict.is_bad or worst is not judged[0]:
        share = f" It breaks in {broken} of {count} states of its saves." if broken else ""
        return replace(worst, reason=f"{worst.reason}{share} The state: {worst.aim}.")
    if worst.verdict is not Verdict.SURVIVED:
        return worst
    of_all = f" of {crashes.total}" if crashes.total > count else ""
    reason = (
        f"{worst.reason} It breaks in none of {count}{of_all} states of its saves. {crashes.remark}"
    )
    return replace(worst, reason=reason.strip(), aim=f"{count}{of_all} states of {crashes.saves}")
