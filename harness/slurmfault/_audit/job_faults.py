"""The faults in which Slurm ends an attempt of one of the client's jobs."""

import math
import threading
from dataclasses import dataclass
from functools import partial

from slurmfault import faults, when
from slurmfault._audit.history import Task
from slurmfault._audit.supervisor import REACTION, Supervisor
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import FileCall
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.pause import Pause
from slurmfault._timeline.trigger import Trigger, TriggerOn
from slurmfault._timeline.watches import FileWatch

# Slurm warns a job up to this much sooner than it asked.
_WARNS_EARLY = 30


@dataclass(frozen=True, repr=False)
class NearTimeLimit(Fault):
    """Shorten the job's limit first, so that neither the client nor its other jobs lose hours."""

    def apply(self, context: FaultContext) -> None:
        if (job := context.target.identify()) and job.is_on_nodes:
            used = context.hosts.time() - job.start
            minutes = math.ceil((used + job.warn_time + _WARNS_EARLY) / 60)
            if not job.end or job.start + 60 * minutes < job.end:
                limit = (f"JobId={job.id}", f"TimeLimit={minutes}")
                context.control.run("scontrol", "update", *limit)
        context.apply(faults.TimeLimit())


@dataclass(frozen=True, repr=False)
class AtOnce(Fault):
    """Give the job no time to get going, in which a short one would end."""

    fault: Fault

    def __repr__(self) -> str:
        return repr(self.fault)

    def apply(self, context: FaultContext) -> None:
        context.target.take_as_started()
        context.apply(self.fault)


def await_mid_run(trial: Supervisor) -> None:
    """Until a job runs, and the client has heard of all those that it submits at first."""
    trial.wait(lambda: any(task.started is not None for task in trial.tasks))
    trial.wait(lambda: len(trial.jobs.submissions()) >= trial.baseline.first_batch, REACTION)

    def has_settled() -> bool:
        last = max((call.ended or call.began for call in trial.calls if call.submits), default=0)
        return trial.now() - last >= 1

    if not trial.baseline.has_workers:  # those are not slowed, and may be done by then
        trial.wait(has_settled, REACTION)


def target_job(trial: Supervisor) -> Task | None:
    """The first task to start of the job that the baseline aims at."""
    chosen = trial.jobs.submissions()[trial.baseline.aim.submission :][:1]
    started = [t for t in trial.tasks if t.submission in chosen and t.started is not None]
    return min(started, key=lambda task: task.started or 0, default=None)


def _before_its_file(trial: Supervisor, turn: threading.Lock) -> Trigger:
    aim, tracker = trial.baseline.aim, trial.session.tracker
    counts: dict[int, int] = {}

    def is_due(call: FileCall) -> bool:
        held = call.held
        if not call.job or "/__pycache__/" in held.path or (held.op == "open" and not held.writing):
            return False
        counts[call.job] = counts.get(call.job, 0) + 1
        submission = (tracker.id_of(call.job) or "").partition("_")[0]
        is_target = [submission] == trial.jobs.submissions()[aim.submission :][:1]
        return is_target and counts[call.job] == aim.nth_file and turn.acquire(blocking=False)

    return TriggerOn(
        description="the job's writing of its result",
        watch=FileWatch(ops=("open", "rename"), log=False),
        new_counter=lambda: is_due,
        needs_job_ids=True,
    )


def strike(trial: Supervisor, fault: Fault, *, is_final: bool = True, stays: bool = False) -> None:
    """Apply `fault` half-way through the job, or sooner if it is about to write its result.

    Unless `is_final`, Slurm needs the fault to stay until it has ended the attempt.
    """
    aim, turn = trial.baseline.aim, threading.Lock()
    injections: list[Injection] = []
    inject = partial(trial.inject, stays=stays)
    if aim.nth_file:
        injections.append(inject(fault, _before_its_file(trial, turn)))
    elif aim.seconds is None:
        turn.acquire()
        injections.append(inject(AtOnce(fault), when.job_state("RUNNING")))
    trial.start(
        lambda: any(each.hits for each in injections),
        "The client or its job ended before the fault's moment.",
        outlasts_client=trial.baseline.is_detached,
    )

    def is_time() -> bool:
        job = target_job(trial)
        if job is None or job.started is None:
            return False
        is_half_way = aim.seconds is not None and trial.now() >= job.started + aim.seconds
        if is_half_way:
            with Pause(trial.session.hosts) as pause:  # or it could pass its file meanwhile
                if pause.add(job.number) and turn.acquire(blocking=False):
                    injections.append(inject(AtOnce(fault), job=job.id))
        is_applied = is_half_way or any(each.fired for each in injections)
        return job.ended is not None or (turn.locked() and is_applied)

    try:
        trial.wait(is_time)
    finally:  # the client may have exited in the same instant
        injection = next((each for each in injections if each.fired), None)
        if injection and (attempt := trial.timeline.lifecycle_of(injection).attempt):
            trial.run.struck = attempt.number, trial.jobs.note_strike(attempt)
    if injection and not is_final and (job := target_job(trial)):
        trial.wait(lambda: trial.session.tracker.attempts_ended(job.number))
        injection.heal()
