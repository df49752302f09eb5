"""Triggers and faults that only a check needs."""

import itertools
from dataclasses import dataclass, replace
from functools import partial

from slurmfault import faults, when
from slurmfault._base.deadline import Deadline
from slurmfault._check.aiming.moments import Moment, WriteAim
from slurmfault._check.context import TrialContext
from slurmfault._protocol.requests import Crash, DropCaches, ResumeBatchShell, StoreWaiting
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import EffortEvent, FileCall
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.interception import Interception
from slurmfault._timeline.trigger import TriggerOn
from slurmfault._timeline.watches import FileWatch, NotedWatch
from slurmfault.faults._errnos import ERRNOS
from slurmfault.faults._nodes import boot_on_heal
from slurmfault.faults._scheduler import (
    SURE_SIGNAL,
    last_moment,
    move_clock,
    reach_time_limit,
    running_attempt,
)

_RELAYED_WITHIN = 5
_EACH_NODE_WAITS = 0.2


@dataclass(frozen=True)
class AtMoment:
    """Arms a trial."""

    fault: Fault
    moment: Moment
    attempt: int | None = None
    """Counted from 0. With it, only what that attempt does brings the moment nearer."""

    def __call__(self, trial: TrialContext) -> None:
        recorder, counter, began = trial.recorder, self.moment.counter(), list[float]()

        def has_come(seen: FileCall | EffortEvent) -> bool:
            event = recorder.event_of(seen) if isinstance(seen, FileCall) else None
            job = recorder.job_of(seen)
            if not job or (isinstance(seen, FileCall) and not event):
                return False
            is_its_turn = self.attempt in (None, recorder.attempt_of(job))
            if not is_its_turn or trial.key_of(job) != self.moment.key:
                return False
            effort = event.effort if event else recorder.effort[job]
            began[:] = began or [effort]
            return counter(event, effort - began[0])

        def prepare(seen: FileCall | EffortEvent) -> None:
            if isinstance(seen, FileCall) and not (
                self.moment.is_before or self.moment.place.delay
            ):
                let_finish(seen)
            # In a run of its real length, the kernel would have sent nearly all of that.
            trial.session.hosts.call(trial.session.hosts.nodes, StoreWaiting())

        trigger = TriggerOn(
            description=self.moment.description,
            watch=NotedWatch(self.moment.passes),
            new_counter=lambda: has_come,
            prepare=prepare,
            needs_job_ids=True,
        )
        trial.inject(self.fault, trigger)


def inject_in_write(fault: Fault, aim: WriteAim, after_bytes: int, trial: TrialContext) -> None:
    writing = when.writing(aim.glob, after_bytes=after_bytes)
    counter, writes = writing.new_counter(), itertools.count()

    def has_come(call: FileCall) -> bool:
        event = trial.recorder.event_of(call)
        if not event or trial.key_of(event.job) != aim.key:
            return False
        return next(writes) >= aim.earlier and event.effort >= aim.not_before and counter(call)

    trigger = replace(writing, new_counter=lambda: has_come, needs_job_ids=True)
    trial.inject(fault, replace(trigger, description=f"a write to {aim.glob}"))


def let_finish(call: FileCall) -> None:
    """Carry out the held operation. The job is paused, so it gets no further."""
    if call.held.op == "write" and not (call.held.is_done or call.was_only_noted):
        call.store_prefix(call.held.size)
    call.answer()
    call.host.call(DropCaches())  # answered after the call is done


@dataclass(frozen=True, repr=False)
class WriteError(Fault):
    """Fail the write that triggered it. A stale handle stays so, until the file is reopened."""

    errno: str
    path: str

    def apply(self, context: FaultContext) -> None:
        struck: list[tuple[str, int | None]] = []

        def act(call: FileCall) -> bool:
            handle = (call.host.name, call.held.handle)
            if is_hit := not struck or (self.errno == "ESTALE" and handle in struck):
                struck.append(handle)
                call.errno = ERRNOS[self.errno]
            return is_hit

        watch = FileWatch(ops=("write",), glob=self.path, log=False)
        context.interceptions.append(Interception(watch, act))


@dataclass(frozen=True, repr=False)
class FullDisk(Fault):
    """No space, until the attempt ends or `seconds` have passed."""

    seconds: float

    def apply(self, context: FaultContext) -> None:
        context.apply(faults.DiskFull())
        (claim,) = context.interceptions
        refuse, deadline, attempt = claim.act, Deadline(self.seconds), context.target.running()
        claim.act = lambda call: (
            not (deadline.passed or context.tracker.has_ended(attempt)) and refuse(call)
        )


@dataclass(frozen=True, repr=False)
class TimeRunsLow(Fault):
    """As `TimeLimit`, but a job that asked for no warning also gets to see its last minute."""

    time_to_act: float

    def apply(self, context: FaultContext) -> None:
        reach_time_limit(context, context.target.running().warn_time or 30, self.time_to_act)


@dataclass(frozen=True, repr=False)
class RelayedWarning(Fault):
    """As `TimeLimit`, for a script that runs under `requeue.sh`.

    That takes a moment to act on the warning, in which a short job could finish as a real one
    could not. So the work stays paused until a signal reaches it too.
    """

    time_to_act: float

    def apply(self, context: FaultContext) -> None:
        context.apply(faults.TimeLimit(time_to_act=self.time_to_act))
        job = context.target.running()
        context.hosts.call(job.nodes, ResumeBatchShell(job.number))
        # Not only while the attempt lasts: a requeue ends it before its signal comes.
        for _ in context.tracker.watch(Deadline(_RELAYED_WITHIN)):
            if context.await_signal(_EACH_NODE_WAITS):
                break


@dataclass(frozen=True, repr=False)
class TimeIsUp(Fault):
    """The time limit itself, for a job that has had its warning."""

    def apply(self, context: FaultContext) -> None:
        move_clock(context, last_moment(context))
        # The warning may still be pending, so the signal's arrival is no sign of the end.
        for _ in context.watch_attempt(Deadline()):
            pass


@dataclass(frozen=True, repr=False)
class PowerCut(Fault):
    """As `NodeLoss`, but Slurm is told at once. That takes less time."""

    def apply(self, context: FaultContext) -> None:
        node, control = context.choose_node(None), context.control
        update = ("scontrol", "update", f"NodeName={node}")

        context.session.may_fail_nodes = True
        context.on_heal(partial(control.run, *update, "State=RESUME"))
        boot_on_heal(context, node, tells_slurm=False)
        # An answer that slurmctld notes late would bring a node back that is only down.
        control.drain(node)
        context.hosts[node].call(Crash(Deadline().seconds))
        control.run(*update, "State=DOWN", "Reason=Not responding")


@dataclass(frozen=True, repr=False)
class Cancel(Fault):
    """`scancel`, as the job's user would run it."""

    def apply(self, context: FaultContext) -> None:
        context.control.run("scancel", running_attempt(context).id)
        context.await_signal(SURE_SIGNAL)
