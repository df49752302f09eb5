"""Run a client once, follow it to its exit or until it counts as hung, and record what it did."""

import contextlib
import math
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from slurmfault._audit import verdicts
from slurmfault._audit.baseline import Baseline
from slurmfault._audit.history import Call, ClientRun, Task
from slurmfault._audit.tracing import JobLog, Tracer
from slurmfault._base.deadline import PATIENCE, Deadline
from slurmfault._base.errors import FaultNeverFired, UsageError
from slurmfault._base.settings import slowdown
from slurmfault._cluster import evidence
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import ListProcesses
from slurmfault._site.description import LOGIN
from slurmfault._slurm.process import Process
from slurmfault._slurm.shell import Shell
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import FileCall
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.interception import Interception
from slurmfault._timeline.timeline import Timeline
from slurmfault._timeline.trigger import Trigger
from slurmfault._timeline.watches import FileWatch
from slurmfault._trials import results
from slurmfault._trials.request import Request
from slurmfault._trials.trace import Recorder

_BETWEEN_LOOKS = 0.1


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


class Supervisor:
    """A fault's script calls `start`, and then `wait` between its steps."""

    def __init__(
        self, timeline: Timeline, request: Request, baseline: Baseline | None, patience: float
    ) -> None:
        self.timeline = timeline
        self.session = timeline.session
        self.now = self.session.journal.now
        self.run = ClientRun()
        self.tracer = Tracer(timeline)
        self.tasks: list[Task] = []
        self.has_fired: Callable[[], bool] = lambda: False
        self.why_not_fired = "The client ended before the fault's moment."
        self.on_each_look: Callable[[], object] = lambda: None
        self._request = request
        self._baseline = baseline
        self._patience = patience * slowdown()
        self._recorder = None if baseline else Recorder(timeline)
        self._faults: list[Injection] = []
        self._slow_jobs: Injection | None = None
        self._last_step = 0.0
        self.jobs: JobLog
        self.client: Process

    @property
    def baseline(self) -> Baseline:
        assert self._baseline, "only a clean run has none"
        return self._baseline

    @property
    def calls(self) -> list[Call]:
        return self.tracer.calls

    def start(self, *, slow_jobs: bool = False) -> None:
        """Workers are never slowed: they run for as long as their client wants."""
        self.jobs = JobLog(self.session)
        if slow_jobs and not self.baseline.has_workers:
            self._slow_jobs = self.timeline.inject(SlowJobs())
        command = f"exec {shlex.join(self._request.command)}"
        env = {"PYTHONUNBUFFERED": "1", **self._request.env}
        self.run.began = self._last_step = self.now()
        self.client = self.session.start(Shell(command=command, env=env, user=USER), LOGIN)

    def inject(
        self,
        fault: Fault,
        when: Trigger | None = None,
        *,
        until: Trigger | None = None,
        job: str | None = None,
    ) -> Injection:
        self._faults.append(self.timeline.inject(fault, when, until=until, job=job, required=False))
        return self._faults[-1]

    def release_jobs(self) -> None:
        if self._slow_jobs:
            self._slow_jobs.heal()

    def wait(self, is_reached: Callable[[], object], seconds: float = math.inf) -> None:
        """Return once something holds, or after `seconds`. The client's exit ends the script."""
        end = self.now() + seconds
        while True:
            self._look()
            if self.client.returncode is not None or self._is_overdue():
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
            if self.client.returncode is None:
                self._heal()
                self._last_step = self.now()
        while self.client.returncode is None and not run.hang:
            self.release_jobs()
            self._look()
            run.hang = self._hang()
        run.ended, run.returncode = self.now(), self.client.returncode
        run.calls, run.hang = list(self.calls), run.hang * (run.returncode is None)
        ending = "still runs" if run.returncode is None else f"exits with {run.returncode}"
        self.session.journal.note("exit", f"the client {ending}")
        if self._baseline and not self.has_fired():
            misses = (self.timeline.lifecycle_of(each).miss for each in self._faults)
            run.miss = str(next(filter(None, misses), self.why_not_fired))
        if run.returncode is not None:
            self._see_what_is_left()
        self._heal()
        self.release_jobs()
        run.output, run.tasks = self.client.output, run.tasks or self.tasks
        run.events = self._recorder.events if self._recorder else ()
        run.seconds = run.ended - run.began
        run.evidence = evidence.collect(self.session)
        if incidents := self.session.journal.incidents:
            run.miss = incidents[0]
        return run

    def _look(self) -> None:
        if self.session.closed.wait(_BETWEEN_LOOKS):
            raise UsageError("This audit has ended.")
        with contextlib.suppress(FaultNeverFired):  # its injection says so too
            self.session.tracker.on_wait(False)
        self.tasks = self.jobs.tasks(news=sum(c.submits and bool(c.ended) for c in self.calls))
        is_ending = any(task.state in ("COMPLETING", "CANCELLED") for task in self.tasks)
        if is_ending or any(call.signals for call in self.calls):
            self.release_jobs()  # or they could not end in good order
        self.on_each_look()

    def _heal(self) -> None:
        for injection in reversed(self._faults):
            injection.heal()

    def _is_overdue(self) -> bool:
        """The limit for a client whose jobs do not end either, and for a script's wait."""
        limit = self._request.timeout * slowdown()
        if self._baseline:
            allowed = max(self._allowed(self._last_step), self._patience + self._baseline.seconds)
            limit = allowed + self._patience + 2 * self._baseline.seconds
        return self.now() - self._last_step > limit

    def _allowed(self, since: float) -> float:
        return verdicts.patience(self.baseline, self.calls, since, self._patience)

    def _hang(self) -> str:
        """Why the client counts as hung, if it does by now."""
        alive = [task for task in self.tasks if task.ended is None and not task.is_stuck]
        latest = "".join(f" Job {task.id} was {task.state}." for task in (alive or self.tasks)[-1:])
        waited = self.now() - self._last_step
        if not self._baseline:
            return f"It still ran after {waited:.0f} s.{latest}" if self._is_overdue() else ""
        if alive:
            return self._is_overdue() * (
                f"It still ran {waited:.0f} s after the fault, where a clean run takes "
                f"{self._baseline.seconds:.0f} s.{latest}"
            )
        since = max([self._last_step, *(task.ended or task.seen for task in self.tasks)])
        if (waited := self.now() - since) < self._allowed(since):
            return ""
        count = sum(call.began > since for call in self.calls)
        return (
            f"It still ran {waited:.0f} s after the fault and its jobs were over, in which it made "
            f"{count} Slurm call{'s' * (count != 1)}.{latest}"
        )

    def _collect_results(self) -> None:
        found = results.collect(self.session.hosts[LOGIN], self._request.results)
        self.run.results, self.run.missing = found

    def _see_what_is_left(self) -> None:
        """Slowed jobs stay so, or one that was left behind could end before it is noticed."""
        run, baseline = self.run, self._baseline
        for injection in self._faults:  # a result that is late on the login host is still there
            if self.timeline.lifecycle_of(injection).takes_calls:
                injection.heal()
        self._collect_results()
        self._heal()
        self.session.tracker.refresh()
        if baseline and baseline.has_results and not baseline.expected.differences(run):
            self.release_jobs()
        if baseline and baseline.is_detached:
            self.release_jobs()
            self._await_jobs(Deadline(self._request.timeout))
            self._collect_results()
            return
        self._await_jobs(Deadline(verdicts.GRACE))
        if baseline:
            self._await_dying_jobs()
        elif at_exit := (run.results, run.missing) if self._request.results else None:
            # Only an unfinished result shows that the jobs are still needed.
            self._await_jobs(Deadline(self._request.timeout if run.missing else 0))
            self._collect_results()
            run.had_results_at_exit = at_exit == (run.results, run.missing)

    def _await_jobs(self, deadline: Deadline) -> None:
        self._look()
        while any(t.ended is None and not t.is_stuck for t in self.tasks) and not deadline.passed:
            self._look()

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
