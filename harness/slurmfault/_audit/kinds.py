"""The faults of an audit. Each is a script that starts the client, and ends once it has healed."""

import itertools
import math
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from slurmfault import faults
from slurmfault._audit import gray_faults
from slurmfault._audit.baseline import Baseline
from slurmfault._audit.history import POLLS, Call
from slurmfault._audit.job_faults import NearTimeLimit, await_mid_run, strike, target_job
from slurmfault._audit.neighbours import Neighbours
from slurmfault._audit.supervisor import REACTION, Supervisor
from slurmfault._audit.tracing import ClientCalls
from slurmfault._base.deadline import Deadline
from slurmfault._base.settings import slowdown
from slurmfault._site.site import Site
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import CommandCall, FileCall
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.interception import Interception
from slurmfault._timeline.lifecycle import State
from slurmfault._timeline.trigger import TriggerOn
from slurmfault._timeline.watches import CommandWatch, FileWatch
from slurmfault._trials.out_of_memory import OutOfMemory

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


def _sbatch_timeout(trial: Supervisor) -> None:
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


def _banner(trial: Supervisor) -> None:
    banners = [
        trial.inject(faults.Banner("sbatch", _BANNER, stream=s)) for s in ("stdout", "stderr")
    ]
    trial.start(lambda: banners[0].hits, slow_jobs=True)
    trial.wait(lambda: any(call.submits and call.ended for call in trial.calls))
    _await_reaction(trial)


def _outage(daemon: str, trial: Supervisor) -> None:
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
    outage = trial.inject(faults.Outage(daemon), until=until)
    lifecycle = trial.timeline.lifecycle_of(outage)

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
    outage.heal()


def _no_accounting(trial: Supervisor) -> None:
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


def _job_purged(trial: Supervisor) -> None:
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


def _late_output(trial: Supervisor) -> None:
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


def _neighbours(trial: Supervisor) -> None:
    neighbours = Neighbours(trial.session)
    neighbours.create()
    states = neighbours.states()
    trial.session.journal.note("fault", f"the user has other jobs: {', '.join(states)}")

    def look() -> None:
        is_crowded = any(
            record.reason == "Resources" or record.reason.startswith(("QOS", "Assoc"))
            for record in trial.jobs.records()
        )
        if is_crowded:
            neighbours.make_room()
        if count := neighbours.cancelled_by_others():
            trial.run.remarks = [f"It cancelled {count} jobs that were not its own."]

    trial.start(lambda: states, "The site refused every other job.", on_each_look=look)


def _interrupt(trial: Supervisor) -> None:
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


def _needs_sbatch(baseline: Baseline, site: Site) -> str:
    return "" if baseline.commands["sbatch"] else "The client does not call sbatch."


def _needs_to_wait(baseline: Baseline, site: Site) -> str:
    return "The client does not wait for its jobs." if baseline.is_detached else ""


def _needs_accounting(baseline: Baseline, site: Site) -> str:
    return "" if site.accounting else "The site has no accounting to begin with."


def _needs_sacct(baseline: Baseline, site: Site) -> str:
    unused = "" if "sacct" in baseline.polls else "The client does not ask sacct about its jobs."
    return _needs_accounting(baseline, site) or unused


def _needs_squeue(baseline: Baseline, site: Site) -> str:
    if baseline.has_workers:
        return "The client's jobs are workers, which do not end before it does."
    is_used = baseline.polls.intersection(POLLS["slurmctld"])
    return "" if is_used else "The client does not ask squeue or scontrol about its jobs."


def _needs_cache(baseline: Baseline, site: Site) -> str:
    coherent = "" if site.attribute_cache else "The site's filesystem has attribute_cache=0."
    return coherent or _needs_to_wait(baseline, site)


def _needs_a_second_node(baseline: Baseline, site: Site) -> str:
    if not baseline.node:
        return "None of the client's jobs started in a clean run."
    return "" if site.nodes > 1 else "The site has no second node to get away to."


def _needs_a_connection(baseline: Baseline, site: Site) -> str:
    if not (site.ssh or site.rest):
        return "The site has neither SSH nor REST. Set ssh or rest in [tool.slurmfault]."
    return _needs_to_wait(baseline, site)


@dataclass(frozen=True)
class Kind:
    summary: str
    script: Callable[[Supervisor], None]
    obstacle: Callable[[Baseline, Site], str] = lambda baseline, site: ""
    """Says why the fault cannot touch this client, if so."""
    site: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, str | int] = field(default_factory=dict)
    is_default: bool = True


_preempt = partial(strike, fault=faults.Preempt())

KINDS = {
    "sbatch-timeout": Kind(
        "sbatch reports a timeout, yet the job exists", _sbatch_timeout, _needs_sbatch
    ),
    "controller-outage": Kind(
        "slurmctld is down for several polls", partial(_outage, "slurmctld"), _needs_to_wait
    ),
    "accounting-outage": Kind(
        "slurmdbd is down for several polls", partial(_outage, "slurmdbd"), _needs_sacct
    ),
    "no-accounting": Kind(
        "the site has no slurmdbd", _no_accounting, _needs_accounting, site={"accounting": False}
    ),
    "banner": Kind("a notice with numbers comes before sbatch's output", _banner, _needs_sbatch),
    "preempt": Kind(
        "a job is preempted, and Slurm requeues it", _preempt, site={"preempt_mode": "requeue"}
    ),
    "preempt-cancel": Kind(
        "a job is preempted, and Slurm cancels it", _preempt, site={"preempt_mode": "cancel"}
    ),
    "node-loss": Kind(
        "a job's node loses power", partial(strike, fault=faults.NodeLoss(), is_final=False)
    ),
    "time-limit": Kind("a job reaches its time limit", partial(strike, fault=NearTimeLimit())),
    "oom": Kind(
        "the kernel kills a job for lack of memory", partial(strike, fault=OutOfMemory(lasts=True))
    ),
    "job-purged": Kind(
        "a job ends and leaves squeue between two polls",
        _job_purged,
        _needs_squeue,
        config={"MinJobAge": 2},
    ),
    "late-output": Kind("a job's files reach the login host late", _late_output, _needs_cache),
    "neighbours": Kind("the user has unrelated jobs, in every odd state", _neighbours),
    "interrupt": Kind("the client gets SIGINT while a job runs", _interrupt, _needs_to_wait),
    "bad-node": Kind(
        "one node fails every job, and Slurm prefers it",
        gray_faults.bad_node,
        _needs_a_second_node,
        is_default=False,
    ),
    "hang": Kind("a job stops without a sign", gray_faults.hang, is_default=False),
    "connection-loss": Kind(
        "connections to sshd and slurmrestd are reset for several polls",
        gray_faults.connection_loss,
        _needs_a_connection,
        is_default=False,
    ),
}
