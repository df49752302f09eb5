"""Submit the job, wait for all that follows from that, and describe what happened."""

import json
import re
from collections.abc import Collection, Sequence

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import DeadlineExceeded, SlurmfaultError
from slurmfault._check.context import TrialContext
from slurmfault._check.trial_deadline import TrialDeadline
from slurmfault._cluster import evidence
from slurmfault._fitting import sbatch_wrapper
from slurmfault._hosts.host import Host
from slurmfault._protocol.paths import USER
from slurmfault._site.description import LOGIN
from slurmfault._slurm.job import Job
from slurmfault._slurm.records import Record
from slurmfault._slurm.shell import Shell
from slurmfault._timeline.session import IF_TOO_BUSY, Session
from slurmfault._trials.run import (
    LAUNCH_FAILED,
    WAITS_FOR_EVER,
    Chain,
    JobKey,
    JobRun,
    Run,
    Strike,
    chains,
)

_LIMITS = re.compile(r"Partition|QOS|Assoc|Max|Invalid|AccountNotAllowed")
# Beyond the scheduler's longest interval, until which a reason may be out of date.
_SURE_OF_A_LIMIT, _SURE_OF_ANY_REASON = 2, 13


def submit_and_wait(trial: TrialContext, run: Run, command: str, seconds: float, jobs: int) -> None:
    """`jobs` end in a clean run. Without any, this is one, and `seconds` are all that it gets."""
    tracker = trial.session.tracker
    deadline = TrialDeadline(seconds, jobs, trial.recorder.spent if jobs else ())
    shell = Shell(command=command, env=trial.env, user=USER)
    try:
        run.submit = trial.session.run(shell, LOGIN, deadline)
    except DeadlineExceeded:
        run.submit = trial.session.results[-1]
        run.hang = f"The submit command had not ended after {deadline.seconds:.0f} s."
        return
    quiet: list[Record] | None = None
    waiting, patience = list[tuple[str, str]](), Deadline()
    for _ in tracker.watch(deadline):
        records = tracker.all_records(run.first_submission)
        live = [record for record in records if not tracker.is_final(record)]
        tracker.on_wait(not live)
        deadline.note_ended(len(records) - len(live))
        if trial.hang:
            run.hang = trial.hang
            return
        # Seen twice: a job's last act may have been to submit or to release another.
        if all(record.reason.startswith(WAITS_FOR_EVER) for record in live) and records == quiet:
            break
        if waiting != (waiting := _never_started(trial, live)):
            is_limit = any(_LIMITS.match(reason) for _, reason in waiting)
            sure = _SURE_OF_A_LIMIT if is_limit else _SURE_OF_ANY_REASON
            patience = Deadline(sure + _longest_interval(trial.session))
        elif waiting and patience.passed:
            job, reason = min(waiting, key=lambda each: not _LIMITS.match(each[1]))
            run.hang = f"Job {job} can never start here. No job runs, and Slurm says: {reason}."
            run.cannot_start = True
            return
        quiet = records
        tracker.take_shortcuts([part for job in live for part in tracker.components(job)], deadline)
    if live:
        reason = f" ({live[0].reason})" if live[0].reason else ""
        when = f"after {deadline.seconds:.0f} s" if deadline.passed else "with nothing to end it"
        run.hang = f"Job {live[0].id} was still {live[0].state}{reason}, {when}."


def _note_failed_launches(trial: TrialContext) -> None:
    """Slurm holds a job if its prolog fails, or if slurmd cannot start it or is too slow to."""
    if trial.may_fail_launches or trial.session.description.runs_hooks_as_root:
        return
    for job in trial.session.tracker.all_records():
        if job.state == "PENDING" and job.reason.startswith(LAUNCH_FAILED):
            trial.session.journal.note_incident(
                f"Slurm failed to launch job {job.id} and held it, and no fault caused that. "
                + IF_TOO_BUSY,
                job=job.number,
            )


def _longest_interval(session: Session) -> int:
    given = session.description.settings.get("SchedulerParameters", "")
    return max(
        map(int, re.findall(r"\b(?:sched_interval|bf_interval|batch_sched_delay)=(\d+)", given)),
        default=0,
    )


def _never_started(trial: TrialContext, live: Sequence[Record]) -> list[tuple[str, str]]:
    """Each job with its reason, if they all wait, and neither a fault nor a date is the cause."""
    ended = trial.session.tracker.attempts_ended
    has_a_cause = any(injection.fired for injection in trial.injections) or any(
        job.state != "PENDING" or job.reason == "BeginTime" or ended(job.number) for job in live
    )
    return [] if has_a_cause else [(job.id, job.reason or "None") for job in live]


def require(host: Host, command: str) -> str:
    """The output of a command of the engine's own, which must not fail."""
    done = host.run(["sh", "-c", command])
    if done.returncode != 0:
        raise SlurmfaultError(f"`{command}` failed on {host.name}: {done.stderr.strip()}")
    return done.stdout


def describe(trial: TrialContext, run: Run, first_call: int, stopped: Collection[int]) -> None:
    """`first_call` of sbatch is this submission's. The `stopped` jobs count as complete."""
    session, jobs = trial.session, trial.cluster.jobs()
    _note_failed_launches(trial)
    run.events, run.spent = trial.recorder.all_events(), list(trial.recorder.spent)
    run.evidence = evidence.collect(session)
    listing = require(
        session.hosts.controller, f"find {sbatch_wrapper.RECORDS} -type f | sort | xargs -r cat"
    )
    calls = [json.loads(line) for line in listing.splitlines()]
    run.submitted = [call["words"] for call in calls]
    chain_of: dict[str, Chain] = {}
    for is_own, made in ((False, calls[:first_call]), (True, calls[first_call:])):
        names = {j.id: j.name for i, j in enumerate(jobs) if (i >= run.first_submission) == is_own}
        chain_of |= chains(names, made)
    run.jobs = [
        described
        for index, job in enumerate(jobs)
        for task in job.tasks or [job]
        if (described := _job_run(session, task, index, chain_of[job.id], stopped))
    ]
    for entry in session.journal.entries():
        is_first = entry.kind == "fault" and not run.last_fault
        if entry.job and (entry.kind == "trigger" or is_first):
            run.last_fault = Strike(entry.seconds, session.tracker.leader_of(entry.job))
            run.first_fault = run.first_fault or run.last_fault
    run.unfired = [repr(each) for each in trial.injections if not each.hits]
    run.fired = len(trial.injections) - len(run.unfired)
    run.note_incidents(session.journal.incidents)
    if run.first_submission or run.incident:
        return
    if sbatch_wrapper.EXPORT_ONLY in trial.env:
        if not any(call["stripped"] for call in calls):
            run.miss = "The command did not find sbatch through PATH, so its options stayed."
    elif not any(injection.hits for injection in trial.injections):
        lifecycles = map(trial.timeline.lifecycle_of, trial.injections)
        misses = (str(each.miss) for each in lifecycles if each.miss)
        run.miss = next(misses, "The job ended without coming to the fault's moment.")


def _job_run(
    session: Session, job: Job, submission: int, chain: Chain, stopped: Collection[int]
) -> JobRun | None:
    if not (attempts := job.attempts):
        return None
    number = session.tracker.records(job.id)[0].number
    return JobRun(
        id=job.id,
        number=number,
        key=JobKey(submission, job.id.partition("_")[2]),
        chain=chain,
        state="COMPLETED" if number in stopped else job.state,
        exit_code=job.exit_code,
        outputs=[attempt.output for attempt in attempts],
    )
