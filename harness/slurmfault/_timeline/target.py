"""Find the job that a fault acts on, and hold it still."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import FaultNeverFired, UsageError
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.requests import ListProcesses, Process
from slurmfault._slurm.records import Record, submitted_id
from slurmfault._timeline.events import Call, CommandCall, EffortEvent, Event, FileCall
from slurmfault._timeline.pause import Pause
from slurmfault._timeline.session import Session

# A job that has lived or computed this long is no longer starting, whatever its processes do.
_START_UP_SECONDS = 5
_START_UP_CPU_SECONDS = 1
# No event tells that a process has gone to sleep or has started another.
_POLL = 0.03


@dataclass(frozen=True)
class JobProcess:
    node: str
    job: int
    process: Process

    def is_alive(self, hosts: Hosts) -> bool:
        found = hosts[self.node].call(ListProcesses(self.job, False)).processes
        return any(each.pid == self.process.pid for each in found)

    @property
    def is_auxiliary(self) -> bool:
        """srun only relays for the tasks, and Lmod runs helpers whenever bash starts."""
        return self.process.name == "srun" or self.is_lmod

    @property
    def is_lmod(self) -> bool:
        return "/lmod/libexec/" in self.process.command


def _rest_detector() -> Callable[[list[JobProcess]], bool]:
    """Makes a function that says whether the same processes have slept for three looks."""
    looks: list[list[JobProcess]] = []

    def is_at_rest(processes: list[JobProcess]) -> bool:
        looks.append(processes)
        is_asleep = all(each.process.is_asleep and not each.is_lmod for each in processes)
        return is_asleep and looks[-3:] == [processes] * 3

    return is_at_rest


class Target:
    def __init__(
        self, session: Session, fault: str, pause: Pause, event: Event, chosen: str | None
    ) -> None:
        self._session = session
        self._tracker = session.tracker
        self._fault = fault
        self._pause = pause
        self._event = event
        is_sbatch = isinstance(event, CommandCall) and event.held.op == "sbatch"
        printed = event.held.stdout if isinstance(event, CommandCall) and is_sbatch else ""
        self._chosen = chosen or submitted_id(printed)
        self._attempt: Record | None = None
        self._has_started = False
        self.transitions_before = 0
        """How many changes of state were known when the attempt was found."""

    @property
    def attempt(self) -> Record | None:
        """The attempt that `running` gave, if it has been called."""
        return self._attempt

    @property
    def triggering_host(self) -> str | None:
        """The host of the trigger's call, unless the fault is meant for some other job."""
        return self._event.host.name if isinstance(self._event, Call) and not self._chosen else None

    def missed(self, why: str) -> FaultNeverFired:
        return FaultNeverFired(f"{self._fault} had no effect: {why}.")

    def identify(self) -> Record | None:
        """The job as it is now, waiting, running or ended. None if the test has no such job."""
        self._tracker.refresh()
        return self._candidate()

    def _candidate(self) -> Record | None:
        tracker, name = self._tracker, self._chosen
        if not name and self._event.job:
            name = tracker.id_of(self._event.job) or str(self._event.job)
        known = [
            r for each in ([name] if name else tracker.job_ids()) for r in tracker.records(each)
        ]
        live = [record for record in known if not tracker.is_final(record)]
        if len(live) > 1:
            raise UsageError(
                f"{self._fault} could mean any of the jobs {', '.join(r.id for r in live[:8])}.\n"
                "  Name one with inject(..., job=...), or trigger on its output."
            )
        found = live or (known[-1:] if name else [])
        return tracker.components(found[0])[0] if found else None

    def hold(self, record: Record) -> int:
        """Pause the job, and return the number of its processes."""
        return sum(self._pause.add(part.number) for part in self._tracker.components(record))

    def running(self, *, started: bool = True) -> Record:
        """The job's attempt, once it has processes. It stays paused until the fault is in force.

        With `started`, a job that is only just starting first gets to its own work, so that a
        signal meets its program and its handlers. Without, it may be at its first instruction.
        """
        if self._attempt is None:
            self._attempt = self._find_attempt()
            self.transitions_before = len(self._tracker.transitions.all)
        if started and not self._has_started:
            self._has_started = True
            self._await_start_up(self._attempt)
        return self._attempt

    def take_as_started(self) -> None:
        """Keep `running` from waiting for the job to get to its own work."""
        self._has_started = True

    def processes(self, is_awaited: Callable[[JobProcess], bool]) -> list[JobProcess]:
        """The paused job's processes. While it is starting, it runs on until one is awaited."""
        attempt, is_at_rest = self.running(), _rest_detector()

        def is_decided(processes: list[JobProcess]) -> bool:
            may_launch_tasks = any(each.process.name == "srun" for each in processes)
            return any(map(is_awaited, processes)) or (
                is_at_rest(processes) and not may_launch_tasks
            )

        self._run_until(attempt, is_decided)
        return self._list_processes(attempt, timed=False)[0]

    def has_steps(self) -> bool:
        """Whether the paused job is running an srun."""
        processes, _ = self._list_processes(self.running(), timed=False)
        return any(each.process.name == "srun" for each in processes)

    def _find_attempt(self) -> Record:
        event, tracker = self._event, self._tracker
        record = None
        for _ in tracker.watch(Deadline()):
            record = self._candidate()
            if record is None and not (self._chosen or event.job):
                raise UsageError(
                    f"{self._fault} needs a job, and none is waiting or running.\n"
                    "  Submit one first, or give inject() a trigger such as when.output(...)."
                )
            if record is None:
                continue
            is_held, attempts = self.hold(record), tracker.attempts(record)
            if is_held and record.is_on_nodes:
                return record
            if (
                is_held
                and attempts
                and record.state == "COMPLETING"
                and self._is_at_own_call(record)
            ):
                return attempts[-1]  # Slurm is ending it, but its processes are still there
            if tracker.is_final(record) or (self._is_at_own_call(record) and not is_held):
                raise self.missed(f"job {record.id} had ended")
            if isinstance(event, FileCall) and event.launches_task:
                event.answer()
            if is_held and record.state == "COMPLETING":  # let it end, and wait for the next one
                self._release(record)
        raise self.missed(f"{f'job {record.id}' if record else 'it'} did not start to run")

    def _is_at_own_call(self, record: Record) -> bool:
        """Whether the job set the trigger off itself, and so must stay exactly where it is."""
        event = self._event
        is_slurms = isinstance(event, FileCall) and event.launches_task
        if is_slurms or not isinstance(event, Call | EffortEvent):
            return False
        return any(part.number == event.job for part in self._tracker.components(record))

    def _await_start_up(self, attempt: Record) -> None:
        is_at_rest = _rest_detector()
        self._run_until(attempt, lambda found: is_at_rest(found) or self._has_printed(attempt))

    def _run_until(self, attempt: Record, is_ready: Callable[[list[JobProcess]], bool]) -> None:
        """Let a job that is starting run on, unless it waits at its own trigger."""
        if self._is_at_own_call(attempt):
            return
        while True:
            processes, is_new = self._list_processes(attempt, timed=True)
            if not (processes and is_new) or is_ready(processes):
                break
            self._release(attempt)
            time.sleep(_POLL)
        if not self.hold(attempt):
            raise self.missed(f"job {attempt.id} had ended")

    def _release(self, record: Record) -> None:
        self._pause.release(*(part.number for part in self._tracker.components(record)))

    def _has_printed(self, attempt: Record) -> bool:
        index = self._tracker.attempts_ended(attempt.number)
        return bool(self._tracker.read(self._tracker.record_of(attempt.number, index)))

    def _list_processes(self, attempt: Record, *, timed: bool) -> tuple[list[JobProcess], bool]:
        """The job's processes, and whether it is new enough to be still starting."""
        processes: list[JobProcess] = []
        is_new = True
        for part in self._tracker.components(attempt):
            nodes = attempt.nodes if part.number == attempt.number else part.nodes
            replies = self._session.hosts.call(nodes, ListProcesses(part.number, timed))
            for node, found in replies.items():
                processes += (JobProcess(node, part.number, each) for each in found.processes)
                is_new &= found.age < Deadline(_START_UP_SECONDS).seconds
                is_new &= found.cpu_seconds < _START_UP_CPU_SECONDS
        return processes, is_new
