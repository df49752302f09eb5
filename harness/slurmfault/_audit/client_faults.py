"""The faults that meet the client itself: its calls, its view of files, and Ctrl-C."""

import itertools
import math
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from slurmfault import faults
from slurmfault._audit.history import POLLS, Call
from slurmfault._audit.job_faults import await_mid_run, target_job
from slurmfault._audit.neighbours import Neighbours
from slurmfault._audit.supervisor import REACTION, Supervisor
from slurmfault._audit.tracing import ClientCalls
from slurmfault._base.deadline import Deadline
from slurmfault._base.settings import slowdown
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import CommandCall, FileCall
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.interception import Interception
from slurmfault._timeline.lifecycle import State
from slurmfault._timeline.trigger import TriggerOn
from slurmfault._timeline.watches import CommandWatch, FileWatch

_BANNER = "sbatch: project 4711 has used 82% of its 250000 core-hours"
# An outage ends after the first count of failed calls, or after the second once it is that long.
_MANY_FAILURES, _FEW_FAILURES, _LONG_OUTAGE = 8, 3, 20
_LATE_BY = 8
_MOST_LATE_FILES = 200


def _one_poll(trial: Supervisor) -> float:
    """Long enough for the client's next poll to come."""
    return 2 * trial.baseline.poll_interval + REACTION


def _calls_since(trial: Supervisor, moment: float) -> list[Call]:
    return [call for call in trial.calls if call.began >= moment and call.ended is not None]


def _await_reaction(trial: Supervisor) -> None:
    """Keep its jobs running while it shows what it made of sbatch's answer."""
    since = trial.now()
    trial.wait(lambda: len(_calls_since(trial, since)) >= _MANY_FAILURES, REACTION)


@dataclass(frozen=True, repr=False)
class _StalledController(Fault):
    """Once it is healed, the job that it was asked for exists."""

    def __repr__(self) -> str:
        return "Stall('slurmctld')"

    def apply(self, context: FaultContext) -> None:
        context.tracker.refresh()
        before = context.tracker.job_ids()

        def await_job() -> None:
            for _ in context.tracker.watch(Deadline(REACTION)):
                if context.tracker.job_ids() != before:
                    return

        context.on_heal(await_job)
        context.apply(faults.Stall("slurmctld"))


def sbatch_timeout(trial: Supervisor) -> None:
    stalled: list[Call] = []

    def is_submission(event: CommandCall) -> bool:
        call = trial.tracer.call_of(event)
        if call.command == "sbatch" and call.submits:
            stalled.append(call)
        return bool(stalled)

    def is_its_end(event: CommandCall) -> bool:
        return trial.tracer.call_of(event) is stalled[0]

    stall = trial.inject(
        _StalledController(),
        TriggerOn(
            description="its first sbatch",
            watch=ClientCalls(after=False),
            new_counter=lambda: is_submission,
        ),
        until=TriggerOn(
            description="the end of that sbatch",
            watch=ClientCalls(after=True),
            new_counter=lambda: is_its_end,
        ),
    )
    trial.start(lambda: stall.fired, slow_jobs=True)
    trial.wait(lambda: stall.fired)
    # A client with a timeout of its own kills sbatch, whose end is then never seen.
    trial.wait(lambda: stalled[0].ended, REACTION + 2)
    stall.heal()
    _await_reaction(trial)


def banner(trial: Supervisor) -> None:
    banners = [
        trial.inject(faults.Banner("sbatch", _BANNER, stream=s)) for s in ("stdout", "stderr")
    ]
    trial.start(lambda: banners[0].hits, slow_jobs=True)
    trial.wait(lambda: any(call.submits and call.ended for call in trial.calls))
    _await_reaction(trial)


def outage(daemon: str, trial: Supervisor) -> None:
    began = math.inf

    def failures() -> list[Call]:
        calls = (call for call in trial.calls if (call.ended or 0) > began)
        return [call for call in calls if call.daemon == daemon and call.returncode]

    def has_fired() -> bool:  # without slurmctld, no job starts or ends either
        return bool(failures()) or (daemon == "slurmctld" and began < math.inf)

    why_not = f"The client asked nothing of {daemon} while that was down."
    trial.start(has_fired, why_not, slow_jobs=True)
    await_mid_run(trial)
    began = trial.now()

    def is_enough(_: CommandCall) -> bool:
        failed = failures()
        is_long = bool(failed) and trial.now() - failed[0].began >= _LONG_OUTAGE
        return len(failed) >= (_FEW_FAILURES if is_long else _MANY_FAILURES)

    until = TriggerOn(
        description="several of its calls have failed",
        watch=ClientCalls(after=True),
        new_counter=lambda: is_enough,
    )
    injection = trial.inject(faults.Outage(daemon), until=until)
    lifecycle = trial.timeline.lifecycle_of(injection)

    def is_over(since: float) -> bool:
        needing = [call for call in trial.calls if call.daemon == daemon]
        last = max([since, *(call.ended or call.began + REACTION for call in needing)])
        return lifecycle.state is State.HEALED or trial.now() - last > _one_poll(trial)

    if daemon == "slurmdbd":
        # Many clients turn to sacct only once a job has left the queue.
        trial.wait(lambda: failures() or len(_calls_since(trial, began)) >= 2 or is_over(began))
        if not (failures() or trial.baseline.has_workers):
            trial.release_jobs()
            trial.wait(lambda: failures() or any(task.ended for task in trial.tasks))
    since = trial.now()
    try:
        trial.wait(lambda: is_over(since))
    finally:
        if daemon == "slurmctld":
            trial.run.out_of_reach = began, trial.now()
    injection.heal()


def no_accounting(trial: Supervisor) -> None:
    trial.start(lambda: True, slow_jobs=True)
    trial.wait(lambda: trial.tasks, trial.baseline.seconds + REACTION)
    _await_reaction(trial)


@dataclass(frozen=True, repr=False)
class _LatePolls(Fault):
    """Make polls of the controller wait for `finish`."""

    finish: Callable[[CommandCall], object]

    def __repr__(self) -> str:
        return "a pause between two polls"

    def apply(self, context: FaultContext) -> None:
        for command in POLLS["slurmctld"]:
            late = Interception(CommandWatch(command), lambda c: not c.job, finish=self.finish)
            context.interceptions.append(late)


def job_purged(trial: Supervisor) -> None:
    session = trial.session
    gone: list[str] = []

    def is_about_to_end() -> bool:
        job = target_job(trial)
        if job is None or job.started is None:
            return False
        left = job.started + trial.baseline.job_seconds - trial.now()
        is_over = not any(record.state == "RUNNING" for record in session.tracker.records(job.id))
        return is_over or left < 2

    def await_purge(_: CommandCall) -> None:
        session.tracker.refresh()
        job = trial.jobs.submissions()[trial.baseline.aim.submission :][:1]
        if gone or not job or not (is_about_to_end() or trial.baseline.aim.seconds is None):
            return
        for _look in session.tracker.watch(Deadline(3 * REACTION)):
            if all(record.submission not in job for record in session.control.queue()):
                gone.extend(job)
                return

    late = trial.inject(_LatePolls(await_purge))
    trial.start(lambda: gone, "The client did not ask the controller about its job after its end.")
    trial.wait(lambda: gone or ((job := target_job(trial)) and job.ended))
    trial.wait(lambda: gone, _one_poll(trial) + 3 * REACTION)
    late.heal()


@dataclass(frozen=True, repr=False)
class _LateFiles(Fault):
    """The login host looks for each of a job's files just too soon, and keeps that answer."""

    def __repr__(self) -> str:
        return "a stale view on the login host"

    def apply(self, context: FaultContext) -> None:
        counts = itertools.count()

        def is_new(call: FileCall) -> bool:
            is_made = call.held.op != "open" or call.held.writing
            return bool(call.job) and is_made and next(counts) < _MOST_LATE_FILES

        def look(call: FileCall) -> None:
            context.run(shlex.join(["test", "-e", call.held.target or call.held.path]))

        context.apply(faults.StaleView(node="login"))
        watch = FileWatch(ops=("open", "rename", "mkdir"))
        context.interceptions.append(Interception(watch, is_new, finish=look))


def late_output(trial: Supervisor) -> None:
    late = trial.inject(_LateFiles())
    trial.start(lambda: late.hits, "Its jobs wrote no file on the shared filesystem.")
    trial.wait(lambda: target_job(trial))
    if trial.baseline.has_workers:
        trial.wait(lambda: False, trial.baseline.job_seconds)
    else:
        trial.wait(lambda: (job := target_job(trial)) and job.ended)
        since = trial.now()
        trial.wait(lambda: _calls_since(trial, since), 2 * trial.baseline.poll_interval)
    trial.wait(lambda: False, _LATE_BY)
    late.heal()


def neighbours(trial: Supervisor) -> None:
    others = Neighbours(trial.session)
    others.create()
    states = others.states()
    trial.session.journal.note("fault", f"the user has other jobs: {', '.join(states)}")

    def look() -> None:
        is_crowded = any(
            record.reason == "Resources" or record.reason.startswith(("QOS", "Assoc"))
            for record in trial.jobs.records()
        )
        if is_crowded:
            others.make_room()
        if count := others.cancelled_by_others():
            trial.run.remarks = [f"It cancelled {count} jobs that were not its own."]

    trial.start(lambda: states, "The site refused every other job.", on_each_look=look)


def interrupt(trial: Supervisor) -> None:
    sent: list[str] = []
    trial.start(lambda: sent, slow_jobs=True)
    await_mid_run(trial)
    if trial.baseline.has_workers:
        started = min(task.started for task in trial.tasks if task.started is not None)
        trial.wait(lambda: trial.now() >= started + (trial.baseline.aim.seconds or 0))
    trial.session.journal.note("fault", "the client gets SIGINT", host="login")
    sent.append("INT")
    trial.client.kill("INT")
    trial.wait(lambda: False, REACTION * slowdown())
