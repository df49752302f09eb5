"""Trials for what a patch could break on a real cluster, although every verdict improved."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from slurmfault import faults, when
from slurmfault._check.aiming import time_limit
from slurmfault._check.aiming.moments import Moment
from slurmfault._check.aiming.trial_faults import AtMoment, Cancel
from slurmfault._check.checker import Checker
from slurmfault._check.context import TrialContext
from slurmfault._check.fixing import requeueing, watchdog
from slurmfault._check.gray.hang import HoursPass
from slurmfault._check.kinds import TIME_LIMIT
from slurmfault._protocol.paths import WORK
from slurmfault._script import editing, sbatch, shell
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.trigger import Trigger
from slurmfault._trials.run import JobKey, Run
from slurmfault._trials.verdicts import Verdict, is_spoilt

_MOST_ATTEMPTS = 6
_ENTRIES = (requeueing.ENTRY, watchdog.ENTRY)
# A job that requeues itself does not use this up.
_AMPLE_NOTICE = 30
_MARK = f"{WORK}/.slurmfault-waits"
# A trap runs during `wait`.
_WAIT = (
    f"echo >> {_MARK}.count; : > {_MARK}\n"
    f"[ $(wc -l < {_MARK}.count) -lt {_MOST_ATTEMPTS} ] || exit 0\n"
    "while :; do sleep 1000000 & wait $! || :; done"
)
# What the first job submits from inside inherits the variable.
_FIRST_JOB_ONLY = (
    f'[ -n "${{SLURMFAULT_WAITS-}}${{SLURM_RESTART_COUNT-}}" ] || mkdir {_MARK}.first || exit 0\n'
    'export SLURMFAULT_WAITS="${SLURMFAULT_WAITS:-$SLURM_JOB_ID}"'
)
_LAST_TASK_ONLY = '[ "${SLURM_ARRAY_TASK_ID-}" = "${SLURM_ARRAY_TASK_MAX-}" ] || exit 0'
_FIRST_ATTEMPT_ONLY = (
    '[ -z "${SLURM_RESTART_COUNT-}" ] && [ "${SLURMFAULT_WAITS:=$SLURM_JOB_ID}" = "$SLURM_JOB_ID" ]'
    " || exit 0\nexport SLURMFAULT_WAITS"
)


class Outcome(str, Enum):
    HARMLESS = "harmless"
    AS_BEFORE = "as-before"
    """The script does this without the patch too."""
    NOT_TESTED = "not-tested"
    HARMFUL = "harmful"


class Harm(NamedTuple):
    outcome: Outcome
    reason: str

    @property
    def is_ruled_out(self) -> bool:
        return self.outcome in (Outcome.HARMLESS, Outcome.AS_BEFORE)


@dataclass(frozen=True)
class Subject:
    """A check of one text of the batch script."""

    check: Checker
    name: str
    improved: Mapping[str, Verdict]
    """The verdicts that the patch improved, by fault."""

    @property
    def text(self) -> str:
        return self.check.folder.sources[self.name]

    def edited(self, text: str) -> Checker:
        return self.check.with_scripts({self.name: text})

    def waiting(self, guard: str, text: str | None = None) -> Checker:
        """With `guard` at its top, and an endless wait as soon as its traps are set."""
        text = text or self.text
        script, asked = shell.parse(text), requeueing.warning_asked_by(text)
        ends = {"TERM", asked.signal if asked else ""}
        setups = [t.command for t in requeueing.traps_in(script) if ends.intersection(t.signals)]
        setups += filter(None, [requeueing.call_in(script, each) for each in _ENTRIES])
        last = max((c for c in setups if c.is_top_level), key=lambda c: c.last_line, default=None)
        return self.edited(editing.with_code(editing.with_code(text, _WAIT, last), guard))


def is_better(new: Verdict, old: Verdict) -> bool:
    # A job that hangs is no better than one that fails.
    return new not in (Verdict.NOT_TESTED, Verdict.HUNG) and new.rank > old.rank


def is_worse(new: Verdict, old: Verdict) -> bool:
    return new != old and not is_better(new, old)


def tried(name: str, patched: Subject, original: Subject) -> Harm:
    """Run one of `TRIALS`. The patch is not to blame for what the script does without it."""
    harm = TRIALS[name](patched)
    is_its_purpose = name in ("every-limit", "job-requeue-0") and TIME_LIMIT in patched.improved
    if harm.outcome is not Outcome.HARMFUL or is_its_purpose:
        return harm
    if TRIALS[name](original).outcome is Outcome.HARMFUL:
        return Harm(Outcome.AS_BEFORE, f"{harm.reason} So it does without the patch.")
    return harm


def _scancel(subject: Subject) -> Harm:
    run = _mid_run(subject.check, Cancel())
    run = run or subject.waiting(f"{_FIRST_JOB_ONLY}\n{_FIRST_ATTEMPT_ONLY}").run(
        lambda trial: trial.inject(Cancel(), _waits())
    )
    if run.miss or not (job := run.target_job):
        return Harm(Outcome.NOT_TESTED, run.miss)
    heirs = [other for other in run.jobs if other.work == job.work and other.key > job.key]
    if job.outputs[1:] or heirs or job.state != "CANCELLED":
        return Harm(Outcome.HARMFUL, "After scancel, the job runs again.")
    return Harm(Outcome.HARMLESS, "The job stays cancelled.")


def _hang(subject: Subject) -> Harm:
    """Both the time limit and a watchdog may requeue a job that hangs in every attempt."""
    ends: list[Fault] = [] if time_limit.unlimited(subject.check.baseline) else [faults.TimeLimit()]
    if requeueing.call_in(shell.parse(subject.text), watchdog.ENTRY):
        ends.append(HoursPass())
    harm = Harm(Outcome.HARMLESS, "The job has no time limit.")
    for fault in ends:
        if not (harm := _hang_until(subject, fault)).is_ruled_out:
            break
    return harm


def _hang_until(subject: Subject, fault: Fault) -> Harm:
    def arm(trial: TrialContext) -> None:
        for attempt in range(1, _MOST_ATTEMPTS):
            trial.inject(fault, _waits(attempt))

    run = subject.waiting(_FIRST_JOB_ONLY).run(arm, faults=2)
    attempts = sum(event.op == "open" and event.path == _MARK for event in run.events)
    if run.miss:
        return Harm(Outcome.NOT_TESTED, run.miss)
    if attempts >= _MOST_ATTEMPTS:
        return Harm(Outcome.HARMFUL, f"A job that hangs was started {attempts} times.")
    if run.hang:
        return Harm(Outcome.NOT_TESTED, run.hang)
    return Harm(Outcome.HARMLESS, f"A job that hangs ends at attempt {attempts}.")


def _without_job_requeue(subject: Subject) -> Harm:
    check = subject.check.with_settings(JobRequeue="0")
    for fault, verdict in subject.improved.items():
        # That setting decides whether a job runs again, and not how much of its work it keeps.
        trial = check.trial(fault)
        if is_spoilt(trial):
            return Harm(Outcome.NOT_TESTED, trial.reason)
        is_untested = trial.verdict is Verdict.NOT_TESTED
        if (trial.verdict.is_bad or is_untested) and is_worse(trial.verdict, verdict):
            outcome = Outcome.NOT_TESTED if is_untested else Outcome.HARMFUL
            return Harm(outcome, f"With JobRequeue=0, {fault} is {trial.verdict}. {trial.reason}")
    return Harm(Outcome.HARMLESS, "The patch also helps with JobRequeue=0.")


def _last_task(subject: Subject) -> Harm:
    """That task has the array's own id, so `scontrol requeue $SLURM_JOB_ID` reaches every task."""
    baseline = subject.check.baseline
    if time_limit.unlimited(baseline):
        return Harm(Outcome.HARMLESS, "The job has no time limit.")
    if editing.is_heterogeneous(subject.text):
        return Harm(Outcome.HARMLESS, "A heterogeneous job cannot be an array.")
    # The moved clock would have Slurm forget the tasks that have finished.
    subject = replace(subject, check=subject.check.with_settings(MinJobAge=str(10**9)))
    run, text, main = None, subject.text, baseline.profile.job
    if main.key.task:
        tasks = (job.key.task for job in baseline.run.jobs if job.chain == main.chain)
        last = JobKey(main.key.submission, max(tasks, key=int))
        check = subject.edited(editing.with_code(text, _LAST_TASK_ONLY))
        run = _mid_run(check, time_limit.fault_for(baseline), last)
    elif all(option.name != "array" for option in sbatch.options_of(text)):
        text = editing.with_option(text, "--array=0-1")
    run = run or subject.waiting(f"{_LAST_TASK_ONLY}\n{_FIRST_ATTEMPT_ONLY}", text).run(
        lambda trial: trial.inject(faults.TimeLimit(), _waits())
    )
    if run.miss or run.hang or not (job := run.target_job):
        return Harm(Outcome.NOT_TESTED, run.miss or run.hang)
    if any(other.outputs[1:] for other in run.jobs if other.key.task != job.key.task):
        return Harm(Outcome.HARMFUL, "When an array's last task is warned, the others run again.")
    return Harm(Outcome.HARMLESS, "When an array's last task is warned, the others are left alone.")


def _every_limit(subject: Subject) -> Harm:
    """A job that starts over, in whole or in part, is requeued for nothing."""
    baseline = subject.check.baseline
    if TIME_LIMIT not in subject.improved or not (point := baseline.profile.middle()):
        return Harm(Outcome.HARMLESS, "The patch does not requeue the job at its time limit.")
    as_much_work = _with_saves(point, subject.check)

    def arm(trial: TrialContext) -> None:
        for attempt in range(_MOST_ATTEMPTS):
            fault = time_limit.fault_for(baseline, _AMPLE_NOTICE)
            AtMoment(fault, as_much_work, attempt)(trial)

    run = subject.check.run(arm, faults=_MOST_ATTEMPTS)
    if run.miss or not (job := run.target_job):
        return Harm(Outcome.NOT_TESTED, run.miss)
    attempts = len(job.outputs)
    if len(run.jobs) > len(baseline.run.jobs):
        return Harm(Outcome.HARMFUL, "At its time limit, the job is both requeued and submitted.")
    # An attempt that was warned and not requeued would have met its limit, in a real run.
    if attempts >= _MOST_ATTEMPTS or run.fired >= attempts or job.state != "COMPLETED":
        reason = f"With time for half of its work in each attempt, it was not done in {attempts}."
        return Harm(Outcome.HARMFUL, reason)
    if not subject.check.accepts(run):
        return Harm(Outcome.HARMFUL, f"After {attempts} attempts, the job's result is wrong.")
    return Harm(Outcome.HARMLESS, f"Warned in each attempt, the job is done in {attempts}.")


def _with_saves(point: Moment, check: Checker) -> Moment:
    """A job may print more when it resumes, so lines alone are no measure of its work."""
    closes = sum(mark.op == "close" for mark in check.baseline.profile.marks[: point.place.done])
    repeated = Counter(save.family for save in check.baseline.profile.saves)
    once = sum(count == 1 for count in repeated.values())  # a later attempt may skip these
    counts = point.counts and {"close": max(0, closes - once), **point.counts}
    return replace(point, counts=counts)


def _mid_run(check: Checker, fault: Fault, key: JobKey | None = None) -> Run | None:
    """None if the job gave the fault no moment."""
    if not (point := check.baseline.profile.middle()):
        return None
    aimed = replace(point, key=key or point.key)
    run = check.run(AtMoment(fault, aimed))
    return None if run.miss else run


def _waits(nth: int = 1) -> Trigger:
    return when.file_op("open", _MARK, nth=nth)


TRIALS: dict[str, Callable[[Subject], Harm]] = {
    "scancel": _scancel,
    "hang": _hang,
    "job-requeue-0": _without_job_requeue,
    "last-array-task": _last_task,
    "every-limit": _every_limit,
}
