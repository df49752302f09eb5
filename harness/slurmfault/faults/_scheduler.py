"""The two ways in which Slurm itself ends a healthy job."""

import threading
from dataclasses import dataclass

from slurmfault._base.deadline import PATIENCE, Deadline
from slurmfault._base.errors import UsageError
from slurmfault._base.signals import SIGNALS
from slurmfault._base.validate import require_flag, require_seconds
from slurmfault._protocol.requests import MoveClock
from slurmfault._site import preemption
from slurmfault._site.keys import Settings, Tables
from slurmfault._slurm.records import Record
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.effect import Effect
from slurmfault._timeline.fault import Fault

# slurmctld looks at time limits only when this long has passed since it last did.
_CHECK_INTERVAL = 30
# A signal that Slurm has decided on takes this long at most to reach the job.
SURE_SIGNAL = 10
# Warnings go to a job's steps unless it asks otherwise, so a job without steps gets none.
_POSSIBLE_SIGNAL = 1


def running_attempt(context: FaultContext) -> Record:
    """The job's attempt, which no earlier fault on the same trigger may have ended."""
    job = context.target.running()
    if context.tracker.has_ended(job):
        raise context.target.missed(f"Slurm had ended the attempt of job {job.id} already")
    return job


def move_clock(context: FaultContext, target: int) -> None:
    """Move the clock on to `target`, and far enough for Slurm to look at time limits."""
    context.session.is_unsettled = True
    moved = context.hosts.controller.call(MoveClock(target, _CHECK_INTERVAL))
    job = context.target.running()
    context.session.journal.note("fault", f"the clock moves on {moved} s", job=job.number)


def last_moment(context: FaultContext) -> int:
    """When Slurm ends the job: at its limit, or as much later as OverTimeLimit allows."""
    job, description = context.target.running(), context.session.description
    partition = Tables.of(description.site.partitions).get(job.partition, Settings())
    minutes = (description.settings | partition).get("OverTimeLimit", "0")
    if not minutes.isdigit():
        raise context.target.missed(f"with OverTimeLimit={minutes}, Slurm enforces no time limit")
    return job.end + 60 * int(minutes)


def _await_warning(context: FaultContext, seconds: float, *, is_the_jobs_own: bool) -> bool:
    """Whether the job's --signal, or else a SIGTERM for its steps, reaches one of its processes.

    Each node waits for `seconds`, as the signal may be meant for only some of them.
    """
    job, deadline = context.target.running(), Deadline(SURE_SIGNAL)
    number = job.warn_signal if is_the_jobs_own else SIGNALS["TERM"]
    if context.await_signal(seconds, number):
        return True
    is_sure = (is_the_jobs_own and job.warns_shell) or context.target.has_steps()
    for _ in context.watch_attempt(deadline) if is_sure else ():
        if context.await_signal(_POSSIBLE_SIGNAL, number):
            return True
    return False


def reach_time_limit(context: FaultContext, warn_time: int, time_to_act: float) -> None:
    """Move the clock to the job's limit. With a `warn_time`, stop that long before it at first."""
    job = running_attempt(context)
    if not job.end:
        raise UsageError(f"Job {job.id} has no time limit to reach. Submit it with --time.")
    end = last_moment(context)

    def run_out_after_warning() -> None:
        # The jump takes effect at slurmctld's next full second, which gives the rest.
        for _ in context.watch_attempt(Deadline(max(0, time_to_act - 0.6))):
            pass
        if not (context.healed.is_set() or context.tracker.has_ended(job)):
            move_clock(context, end)

    def count_if(is_signalled: bool, why_none: str) -> None:
        def count() -> int:
            return int(is_signalled or context.tracker.end_state(job) == "TIMEOUT")

        context.effects.append(Effect(count, why_none))

    if not warn_time:
        move_clock(context, end)
        is_signalled = context.await_signal(SURE_SIGNAL, SIGNALS["TERM"])
        count_if(is_signalled, f"Slurm did not end job {job.id} at its limit")
        return
    # Slurm warns up to one interval early. Stop there, so that the job has all its time.
    move_clock(context, job.end - warn_time - _CHECK_INTERVAL // 2)
    context.afterwards(run_out_after_warning)
    if not job.warn_time:  # it is to notice the clock itself
        return
    addressee = "the batch shell" if job.warns_shell else "the steps that srun starts"
    count_if(
        _await_warning(context, 1 + _POSSIBLE_SIGNAL, is_the_jobs_own=True),
        f"the warning reached no process of job {job.id}, which then did not meet its limit. "
        f"Its --signal goes once, to {addressee}",
    )


def _begin_grace_time(context: FaultContext, job: Record) -> None:
    settings = " ".join(context.session.description.settings.values()).lower()
    sends_its_own = bool(job.warn_signal) and "send_user_signal" in settings
    is_signalled = _await_warning(context, _POSSIBLE_SIGNAL, is_the_jobs_own=sends_its_own)

    def count() -> int:
        return int(is_signalled or context.tracker.end_state(job) in ("PREEMPTED", "REQUEUED"))

    why_none = f"no signal reached job {job.id}, and it did not outlast its grace time"
    context.effects.append(Effect(count, why_none))


@dataclass(frozen=True, repr=False, kw_only=True)
class Preempt(Fault):
    """Take the job's first node for a hidden job of higher priority, so that Slurm preempts it.

    The site's rules decide what that means. With `hold`, or an `until=` trigger, the hidden job
    keeps the node until the fault is healed.
    """

    hold: bool = False

    def __post_init__(self) -> None:
        require_flag("hold", self.hold)

    def apply(self, context: FaultContext) -> None:
        control = context.control
        if control.is_away:
            raise UsageError(f"{self!r} needs slurmctld. Heal its Outage or Stall first.")
        job = running_attempt(context)
        qos = control.qos_of(job.number) if preemption.needs_qos(control.site) else ""
        rule = preemption.rule(control.site, job.partition, qos)
        if rule.refusal:
            raise context.target.missed(f"job {job.id} cannot be preempted, as {rule.refusal}")
        if rule.exempt_time:
            move_clock(context, job.start + rule.exempt_time)
        shield = control.tiers.open(job.partition)
        context.on_heal(lambda: control.when_present(shield))
        preemptor = control.submit_preemptor(job.nodes[0])
        given_back = threading.Lock()

        def give_back() -> None:
            if given_back.acquire(blocking=False):
                control.when_present(lambda: control.run("scancel", preemptor))

        def once_displaced() -> None:
            for record in context.watch_attempt(Deadline(rule.grace_time + PATIENCE)):
                if record.state == "SUSPENDED":
                    break
            control.when_present(shield)
            if not (self.hold or context.has_until):
                give_back()

        context.on_heal(give_back)
        for record in context.watch_attempt(Deadline()):
            if record.preempted or record.state == "SUSPENDED":
                break
        else:
            if not any(a.start == job.start and a.preempted for a in context.tracker.attempts(job)):
                raise context.target.missed(f"Slurm did not preempt job {job.id}")
        if rule.grace_time and not rule.suspends:
            _begin_grace_time(context, job)
        else:
            context.await_signal(SURE_SIGNAL)
        context.afterwards(once_displaced)


@dataclass(frozen=True, repr=False, kw_only=True)
class TimeLimit(Fault):
    """Move the cluster's clock to the job's time limit, so that Slurm ends it with TIMEOUT.

    A job that asked for `--signal` gets that warning first, and then `time_to_act` real seconds.
    """

    time_to_act: float = 3

    def __post_init__(self) -> None:
        require_seconds("time_to_act", self.time_to_act)

    def apply(self, context: FaultContext) -> None:
        reach_time_limit(context, context.target.running().warn_time, self.time_to_act)
