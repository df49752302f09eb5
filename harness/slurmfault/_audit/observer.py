"""Run a client once, follow it to its exit, and record what it did."""

import contextlib
import shlex

from slurmfault._audit.history import GRACE, Call, ClientRun, Task
from slurmfault._audit.tracing import JobLog, Tracer
from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import FaultNeverFired, UsageError
from slurmfault._cluster import evidence
from slurmfault._protocol.paths import USER
from slurmfault._site.description import LOGIN
from slurmfault._slurm.process import Process
from slurmfault._slurm.shell import Shell
from slurmfault._timeline.timeline import Timeline
from slurmfault._trials import results
from slurmfault._trials.recorder import Recorder
from slurmfault._trials.request import Request

_BETWEEN_LOOKS = 0.1


class Observer:
    """By itself, it makes a clean run."""

    def __init__(self, timeline: Timeline, request: Request) -> None:
        self.timeline = timeline
        self.session = timeline.session
        self.now = self.session.journal.now
        self.run = ClientRun()
        self.tracer = Tracer(timeline)
        self.tasks: list[Task] = []
        self._request = request
        self._recorder = Recorder(timeline, is_of_a_client=True)
        self.jobs: JobLog
        self.client: Process

    @property
    def calls(self) -> list[Call]:
        return self.tracer.calls

    def observe(self) -> ClientRun:
        run, deadline = self.run, Deadline(self._request.timeout)
        self._start_client()
        while run.returncode is None and not deadline.passed:
            self._look()
        if run.returncode is None:
            run.hang = f"It still ran after {deadline.seconds:.0f} s.{self._latest_job()}"
            return self._finished()
        self._collect_results()
        at_exit = run.results, run.missing
        self.session.tracker.refresh()
        self._await_jobs(Deadline(GRACE))
        # With its results there, the jobs that are left may never end.
        if run.missing or not run.results:
            self._await_jobs(Deadline(self._request.timeout))
        self._collect_results()
        run.had_results_at_exit = at_exit == (run.results, run.missing)
        return self._finished()

    def _start_client(self) -> None:
        self.jobs = JobLog(self.session)
        command = f"exec {shlex.join(self._request.command)}"
        env = {"PYTHONUNBUFFERED": "1", **self._request.env}
        self.run.began = self.now()
        self.client = self.session.start(Shell(command=command, env=env, user=USER), LOGIN)

    def _look(self) -> None:
        if self.session.closed.wait(_BETWEEN_LOOKS):
            raise UsageError("This audit has ended.")
        with contextlib.suppress(FaultNeverFired):  # its injection says so too
            self.session.tracker.on_wait(False)
        self.tasks = self.jobs.tasks(news=sum(c.submits and bool(c.ended) for c in self.calls))
        if self.run.returncode is None:
            self.run.ended, self.run.returncode = self.now(), self.client.returncode
            if self.run.returncode is not None:
                self.session.journal.note("exit", f"the client exits with {self.run.returncode}")

    def _alive(self) -> list[Task]:
        return [task for task in self.tasks if task.ended is None and not task.stuck_for]

    def _latest_job(self) -> str:
        """A sentence about one that is not over, or else about the last."""
        waiting = [task for task in self.tasks if task.ended is None]
        return "".join(
            f" Job {task.id} was {task.state}{f' ({task.stuck_for})' if task.stuck_for else ''}."
            for task in (self._alive() or waiting or self.tasks)[-1:]
        )

    def _await_jobs(self, deadline: Deadline) -> None:
        self._look()
        while self._alive() and not deadline.passed:
            self._look()

    def _collect_results(self) -> None:
        found = results.collect(self.session.hosts[LOGIN], self._request.results)
        self.run.results, self.run.missing = found

    def _finished(self) -> ClientRun:
        run = self.run
        run.calls, run.tasks = list(self.calls), run.tasks or self.tasks
        run.output, run.events = self.client.output, self._recorder.all_events()
        run.seconds = run.ended - run.began
        run.evidence = evidence.collect(self.session)
        run.note_incidents(self.session.journal.incidents)
        return run
