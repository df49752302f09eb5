"""Triggers and faults that only a check needs."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from slurmfault import faults
from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import SlurmfaultError
from slurmfault._check.bench import Setting
from slurmfault._check.moments import Moment
from slurmfault._slurm.job import Job
from slurmfault._timeline.calls import Call, FileWatch
from slurmfault._timeline.fault import Fault, Interception
from slurmfault._timeline.stage import Stage
from slurmfault._timeline.trigger import Trigger
from slurmfault.faults._errnos import ERRNOS


class _Observed(FileWatch):
    """Whatever the recorder has asked the hosts for, and nothing more."""

    def matches(self, call: Call) -> bool:
        return not call.is_command


def inject(setting: Setting, fault: Fault, when: Trigger) -> None:
    setting.injections.append(setting.cluster.inject(fault, when, required=False))


def inject_at(setting: Setting, fault: Fault, moment: Moment) -> None:
    counts = Counter[str]()

    def has_come(call: Call) -> bool:
        event = setting.recorder.event_of(call)
        if not event or setting.timers or setting.lane_of(event.job) != moment.lane:
            return False
        counts[event.op] += event.weight
        if any(counts[op] < count for op, count in moment.counts.items()):
            return False
        if moment.delay:
            setting.timers.append(threading.Timer(moment.delay, strike, [event.job]))
            setting.timers[-1].start()
        return not moment.delay

    def strike(number: int) -> None:
        scene = setting.cluster._scene
        job = Job(scene.tracker, scene.tracker.id_of(number) or str(number))
        try:
            setting.injections.append(setting.cluster.inject(fault, job=job, required=False))
        except SlurmfaultError as error:
            scene.errors.append(error)

    prepare: Callable[[Call], None] = (lambda call: None) if moment.is_before else _let_finish
    inject(
        setting,
        fault,
        Trigger(moment.description, _Observed(ops=()), lambda: has_come, "", prepare),
    )


def _let_finish(call: Call) -> None:
    """Carry out the held operation. The job is paused, so it gets no further."""
    if call.op == "write" and not call.is_done:
        request = {"do": "prefix", "call": call.details["call"], "bytes": call.details["size"]}
        call.host.call("filesystem", request=request)
    call.answer()
    call.host.call("filesystem", request={"do": "drop_caches"})  # answered after the call is done


@dataclass(frozen=True, repr=False)
class OutOfMemory(Fault):
    """The kernel kills the job's largest process. The memory is back for whatever follows."""

    def _apply(self, stage: Stage) -> None:
        faults.MemoryPressure()._apply(stage)
        stage.heal()


@dataclass(frozen=True, repr=False)
class WriteError(Fault):
    """Fail the write that triggered it. A stale handle stays so, until the file is reopened."""

    errno: str
    path: str

    def _apply(self, stage: Stage) -> None:
        struck: list[tuple[str, int]] = []

        def act(call: Call) -> bool:
            handle = (call.host.name, call.details["handle"])
            if is_hit := not struck or (self.errno == "ESTALE" and handle in struck):
                struck.append(handle)
                call.verdict["errno"] = ERRNOS[self.errno]
            return is_hit

        watch = FileWatch(ops=("write",), glob=self.path, log=False)
        stage.interceptions.append(Interception(watch, act))


@dataclass(frozen=True, repr=False)
class FullDisk(Fault):
    """No space, until the attempt ends or `seconds` have passed."""

    seconds: float

    def _apply(self, stage: Stage) -> None:
        faults.DiskFull()._apply(stage)
        (claim,) = stage.interceptions
        refuse, deadline, attempt = claim.act, Deadline(self.seconds), stage.job()
        claim.act = lambda call: (
            not (deadline.passed or stage.tracker.has_ended(attempt)) and refuse(call)
        )


@dataclass(frozen=True, repr=False)
class TimeRunsLow(Fault):
    """As `TimeLimit`, but a job that asked for no warning also gets to see its last minute."""

    time_to_act: float

    def _apply(self, stage: Stage) -> None:
        job = stage.job()
        stage.target = replace(job, warn_time=job.warn_time or 30)
        faults.TimeLimit(time_to_act=self.time_to_act)._apply(stage)


@dataclass(frozen=True, repr=False)
class TimeIsUp(Fault):
    """The time limit itself, for a job that has had its warning."""

    def _apply(self, stage: Stage) -> None:
        job = stage.job()
        stage.hosts.controller.call("move_clock", target=job.end, seconds=30)
        # The warning may still be pending, so the signal's arrival is no sign of the end.
        for _ in stage.watch_attempt(Deadline()):
            pass
