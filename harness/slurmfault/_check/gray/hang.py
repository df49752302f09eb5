"""The trial `hang`: one process stops, and hours pass. Does anything notice?"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from slurmfault._base.deadline import FOR_EVER, Deadline
from slurmfault._check.aiming import time_limit
from slurmfault._check.aiming.baseline import Baseline, Plan, moment_at
from slurmfault._check.aiming.moments import Place
from slurmfault._check.aiming.trial_faults import AtMoment
from slurmfault._check.context import TrialContext
from slurmfault._check.judge import Facts
from slurmfault._protocol.requests import ListProcesses, Process
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault
from slurmfault._trials.run import Run
from slurmfault.faults._resources import hang
from slurmfault.faults._scheduler import move_clock

#: Real seconds in which a job that watches the clock has to act.
PATIENCE = 20
# A watchdog that looks often has seen the last sign of life by then.
_BEFORE_THE_JUMP = 2
_SHORT_OF_THE_LIMIT = 180
_LONGEST_HANG = 7 * 86400
_ACTS_ON_A_HANG = re.compile(r"\b(requeue|scancel|p?kill|timeout)\b")
_RESTARTS_ITS_WORKERS = re.compile(r"max[-_]restarts[= ]+[^0\s]")
_OF_THE_LIBRARY = "sleep 2147483647"


def let_hours_pass(context: FaultContext) -> None:
    """Move the clock to just before the first warning or limit of any job that runs."""
    now = context.hosts.time()
    context.tracker.refresh()
    ends = [r.end - r.warn_time for r in context.tracker.all_records() if r.is_on_nodes and r.end]
    if (target := min([*ends, now + _LONGEST_HANG]) - _SHORT_OF_THE_LIMIT) > now + 60:
        move_clock(context, target)


@dataclass(frozen=True, repr=False)
class HoursPass(Fault):
    def apply(self, context: FaultContext) -> None:
        let_hours_pass(context)


@dataclass
class _Seen:
    name: str = ""
    """Of the process that hung."""
    was_ended: bool = False
    """Whether the job ended that process, and went on."""
    timers: list[str] = field(default_factory=list)
    """The commands that were counting real seconds, when the trial gave up."""


@dataclass(frozen=True, repr=False)
class _LongHang(Fault):
    trial: TrialContext
    seen: _Seen

    def __repr__(self) -> str:
        return "Hang()"

    def apply(self, context: FaultContext) -> None:
        victim, job = hang(context), context.target.running()
        self.seen.name = victim.process.name

        is_still_there = partial(victim.is_alive, context.hosts)

        def processes() -> Sequence[Process]:
            """Those beside the batch script."""
            return context.hosts[job.nodes[0]].call(ListProcesses(job.number, False)).processes

        def follow() -> None:
            if _lasts(context, is_still_there, _BEFORE_THE_JUMP, lambda: 0):
                let_hours_pass(context)
                if _lasts(context, is_still_there, PATIENCE, lambda: self._work(job.number)):
                    commands = (each.command for each in processes())
                    self.seen.timers = [c for c in commands if re.match("(sleep|timeout) ", c)]
                    self.trial.hang = (
                        f"Nothing noticed that {self.seen.name} had stopped, so job {job.id} would "
                        "sit there until its time limit."
                    )
            self.seen.was_ended = not is_still_there() and bool(processes())

        context.afterwards(follow)

    def _work(self, job: int) -> int:
        return sum(event.job == job and event.is_work for event in self.trial.recorder.events)


def _lasts(
    context: FaultContext, holds: Callable[[], bool], seconds: float, work: Callable[[], int]
) -> bool:
    """Whether that holds, and the attempt goes on, for so many seconds without any work."""
    done, quiet = work(), Deadline(seconds)
    for _ in context.watch_attempt(Deadline(FOR_EVER)):
        if not holds():
            return False
        if done != (done := work()):
            quiet = Deadline(seconds)
        elif quiet.passed:
            return True
    return False


def plan(baseline: Baseline, place: Place | None) -> Plan:
    seen, moment = _Seen(), moment_at(baseline, place)

    def review(run: Run, facts: Facts) -> Facts:
        if facts.miss or not run.first_fault:
            return facts
        if facts.hang and _has_a_slow_timer(baseline, seen):
            return Facts(
                miss="The job may notice a hang by a timer that the cluster's clock does not move. "
                "Set that timer to a few seconds."
            )
        has_run_again = len(run.jobs) > len(baseline.run.jobs) or any(
            job.outputs[1:] for job in run.jobs
        )
        if not (facts.has_trouble or has_run_again or seen.was_ended):
            return Facts(miss=f"The job did its work without {seen.name}, the process that hung.")
        return facts

    def arm(trial: TrialContext) -> None:
        AtMoment(_LongHang(trial, seen), moment)(trial)

    return Plan(moment.description, arm, moment.place, review=review)


def _has_a_slow_timer(baseline: Baseline, seen: _Seen) -> bool:
    is_counting = any(command != _OF_THE_LIBRARY for command in seen.timers)
    return bool(
        (is_counting and _ACTS_ON_A_HANG.search(baseline.source))
        or _RESTARTS_ITS_WORKERS.search(baseline.source)
        or time_limit.has_own_timer(baseline)
    )
