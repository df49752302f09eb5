"""Run a client under a fault's script, until it exits or counts as hung."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from slurmfault._audit.baseline import Baseline, longest_gap
from slurmfault._audit.history import GRACE, Call, ClientRun
from slurmfault._audit.observer import Observer
from slurmfault._base.deadline import PATIENCE, Deadline
from slurmfault._base.settings import slowdown
from slurmfault._protocol.requests import ListProcesses
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import FileCall
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.interception import Interception
from slurmfault._timeline.timeline import Timeline
from slurmfault._timeline.trigger import Trigger
from slurmfault._timeline.watches import FileWatch
from slurmfault._trials.request import Request

#: The time that a client gets to react to something.
REACTION = 10
_SILENCES = 3
# `sbatch --wait` polls unseen, and backs off to this.
_SBATCH_WAIT_INTERVAL = 32


class _ScriptIsOver(Exception):
    """The client has exited, or what the script waits for is not going to happen."""


@dataclass(frozen=True, repr=False)
class SlowJobs(Fault):
    """Hold each job at its first write, so that even a short one is still running."""

    def __repr__(self) -> str:
        return "a hold on each job's first write"

    def apply(self, context: FaultContext) -> None:
        def is_held(call: FileCall) -> bool:
            is_output = call.held.op != "open" or (call.held.writing and not call.is_log)
            return bool(call.job) and is_output

        watch = FileWatch(ops=("open", "write", "rename"))
        context.interceptions.append(Interception(watch, is_held, None, must_hit=False))


def patience(baseline: Baseline, calls: Sequence[Call], since: float, least: float) -> float:
    """For how long a client may go on after `since`, when nothing is left to wait for.

    It grows with the client's own silences, so that a slow poller, or one that backs off, has time
    for several polls. Silences that begin later do not count, or backing off could go on for ever.
    """
    before = [call.began for call in calls if call.began <= since]
    after = [call.began for call in calls if call.began > since]
    silence = max(baseline.silence, longest_gap([*before, *after[:1]]))
    if any(call.command == "sbatch" and call.ended is None for call in calls):
        silence = max(silence, _SBATCH_WAIT_INTERVAL)
    # A clean run may have been too short to show that it polls, or how long it can sleep.
    return least * (1 if after else _SILENCES) + _SILENCES * silence


class Supervisor(Observer):
    """A fault's script calls `start`, and then `wait` between its steps."""

    def __init__(
        self, timeline: Timeline, request: Request, baseline: Baseline, patience: float
    ) -> None:
        super().__init__(timeline, request)
        self.baseline = baseline
        self.patience = patience * slowdown()
        self._faults: list[Injection] = []
        self._staying: set[Injection] = set()
        self._slow_jobs: Injection | None = None
        self._last_step = 0.0
        self.timeout = request.timeout
        self._given_up = ""
        self.miss_at_the_end: Callable[[], str] = lambda: ""
        """Why a fault that fired proves nothing, where only the client's end can tell."""

    def start(
        self,
        has_fired: Callable[[], object],
        or_else: str = "The client ended before the fault's moment.",
        *,
        slow_jobs: bool = False,
        outlasts_client: bool = False,
        on_each_look: Callable[[], object] = lambda: None,
    ) -> None:
        """Workers are never slowed: they run for as long as their client wants."""
        self._has_fired, self._why_not_fired = has_fired, or_else
        self._outlasts_client, self._on_each_look = outlasts_client, on_each_look
        if slow_jobs and not self.baseline.has_workers:
            self._slow_jobs = self.timeline.inject(SlowJobs())
        self._start_client()
        self._last_step = self.now()

    def inject(
        self,
        fault: Fault,
        when: Trigger | None = None,
        *,
        until: Trigger | None = None,
        job: str | None = None,
        stays: bool = False,
    ) -> Injection:
        """A fault that `stays` is not healed, since nothing would mend it on a real cluster."""
        self._faults.append(self.timeline.inject(fault, when, until=until, job=job, required=False))
        if stays:
            self._staying.add(self._faults[-1])
        return self._faults[-1]

    def note_step(self) -> None:
        """The fault has struck again, so the client's time to react begins anew."""
        self._last_step = self.now()

    def give_up(self, why: str) -> None:
        """The client counts as hung, however busy it is."""
        self._given_up = why

    def release_jobs(self) -> None:
        if self._slow_jobs:
            self._slow_jobs.heal()

    def wait(self, is_reached: Callable[[], object], seconds: float = math.inf) -> None:
        """Return once something holds, or after `seconds`. The client's exit ends the script."""
        end = self.now() + seconds
        while True:
            self._look()
            goes_on = self.run.returncode is None or (self._outlasts_client and self._alive())
            if not goes_on or self._is_overdue():
                raise _ScriptIsOver
            if is_reached() or self.now() >= end:
                self._last_step = self.now()
                return

    def supervise(self, script: Callable[["Supervisor"], None]) -> ClientRun:
        """The fault has healed, or is there to stay, once its `script` returns."""
        run = self.run
        try:
            script(self)
        except _ScriptIsOver:
            if run.returncode is None:
                self._heal()
                self._last_step = self.now()
        while run.returncode is None and not (hang := self._hang()):
            self.release_jobs()
            self._look()
        run.miss = run.miss or self.miss_at_the_end()
        if not self._has_fired():
            misses = (self.timeline.lifecycle_of(each).miss for each in self._faults)
            run.miss = str(next(filter(None, misses), self._why_not_fired))
        if run.returncode is None:
            run.hang = hang
            self.session.journal.note("exit", "the client still runs")
        else:
            self._see_what_is_left()
        self._heal()
        self.release_jobs()
        return self._finished()

    def _look(self) -> None:
        super()._look()
        is_ending = any(task.state in ("COMPLETING", "CANCELLED") for task in self.tasks)
        if is_ending or any(call.signals for call in self.calls):
            self.release_jobs()  # or they could not end in good order
        self._on_each_look()

    def _heal(self) -> None:
        for injection in reversed(self._faults):
            if injection not in self._staying:
                injection.heal()

    def _is_overdue(self) -> bool:
        """The limit for a client whose jobs do not end either, and for a script's wait."""
        baseline, least = self.baseline, self.patience
        allowed = patience(baseline, self.calls, self._last_step, least)
        limit = max(allowed, least + baseline.seconds) + least + 2 * baseline.seconds
        return self.now() - self._last_step > limit

    def _hang(self) -> str:
        """Why the client counts as hung, if it does by now."""
        if self._given_up:
            return self._given_up
        if self._alive():
            if not self._is_overdue():
                return ""
            return (
                f"It still ran {self.now() - self._last_step:.0f} s after the fault, where a clean "
                f"run takes {self.baseline.seconds:.0f} s.{self._latest_job()}"
            )
        since = max([self._last_step, *(task.ended or task.seen for task in self.tasks)])
        waited = self.now() - since
        if waited < patience(self.baseline, self.calls, since, self.patience):
            return ""
        count = sum(call.began > since for call in self.calls)
        is_stuck = any(task.ended is None for task in self.tasks)
        jobs = "its last job that could run" if is_stuck else "its jobs"
        return (
            f"It still ran {waited:.0f} s after the fault and {jobs} were over, in which it made "
            f"{count} Slurm {'call' if count == 1 else 'calls'}.{self._latest_job()}"
        )

    def _see_what_is_left(self) -> None:
        """Slowed jobs stay so, or one that was left behind could end before it is noticed."""
        run, baseline = self.run, self.baseline
        for injection in self._faults:  # a result that is late on the login host is still there
            if self.timeline.lifecycle_of(injection).takes_calls:
                injection.heal()
        self._collect_results()
        self._heal()
        self.session.tracker.refresh()
        if baseline.is_detached and not run.returncode:
            self.release_jobs()
            self._await_jobs(Deadline(self._request.timeout))
            self._collect_results()
            return
        if baseline.has_results and not baseline.expected.differences(run):
            self.release_jobs()
        self._await_jobs(Deadline(GRACE))
        self._await_dying_jobs()

    def _await_dying_jobs(self) -> None:
        """A job without processes is no orphan, however late Slurm notes its end."""
        dying = {
            record.id
            for record in self.jobs.records()
            if record.state == "COMPLETING"
            or (record.state == "RUNNING" and not self._has_processes(record.number))
        }
        at_first = {task.id: task for task in self.tasks}
        self.release_jobs()
        deadline = Deadline(PATIENCE)
        while not deadline.passed and any(
            task.id in dying and task.ended is None and task.state == at_first[task.id].state
            for task in self.tasks
        ):
            self._look()
        self.run.tasks = [
            task._replace(ended=self.run.ended)
            if task.id in dying and task.ended is not None
            else at_first.get(task.id, task)
            for task in self.tasks
        ]

    def _has_processes(self, number: int) -> bool:
        hosts = self.session.hosts
        replies = hosts.call(hosts.nodes, ListProcesses(number, False))
        return any(reply.processes for reply in replies.values())
