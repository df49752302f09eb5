"""What one fault can reach while it is applied: its target, and the means to undo its work."""

import contextlib
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import FaultNeverFired, UsageError
from slurmfault._hosts.hosts import Hosts
from slurmfault._slurm.control import Control
from slurmfault._slurm.records import Record
from slurmfault._slurm.tracker import Tracker
from slurmfault._timeline.fault import Interception
from slurmfault._timeline.journal import Journal


@dataclass
class Scene:
    """What all the faults of one test share."""

    hosts: Hosts
    control: Control
    tracker: Tracker
    journal: Journal
    errors: list[BaseException] = field(default_factory=list)
    """Raised in the background, for the test's next wait."""
    is_spent: bool = False
    """Whether something was done that cannot be undone, so that no other test may follow."""
    claims: Counter[Hashable] = field(default_factory=Counter)
    claiming: threading.RLock = field(default_factory=threading.RLock)

    def in_background(self, work: Callable[[], object]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.journal.note("error", str(error))
                self.errors.append(error)

        thread = threading.Thread(target=guarded, name="slurmfault fault", daemon=True)
        thread.start()
        return thread


class Pause:
    """Keeps jobs still, on all their nodes, for the length of a `with` block."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._jobs: set[int] = set()
        self.condemned: set[tuple[str, int]] = set()
        """By host, the threads that Slurm will kill as soon as the pause is over."""

    def __enter__(self) -> "Pause":
        return self

    def __exit__(self, *_: object) -> None:
        for number in list(self._jobs):
            self.release(number)

    def add(self, number: int) -> bool:
        """Returns whether the job has any process."""
        self._jobs.add(number)
        replies = self._hosts.call(self._hosts.nodes, "park", job=number)
        if any(reply["processes"] for reply in replies.values()):
            return True
        self.release(number)
        return False

    def release(self, number: int) -> None:
        self._jobs.discard(number)
        self._hosts.call(self._hosts.nodes, "unpark", job=number)


@dataclass(frozen=True)
class Cue:
    """Where a trigger fired."""

    host: str | None = None
    caller: int | None = None
    """The plain id of the job that made the call."""
    submitted: str | None = None


class Stage:
    def __init__(
        self, scene: Scene, name: str, pause: Pause, cue: Cue, *, job: str | None, has_until: bool
    ) -> None:
        self.scene = scene
        self.hosts = scene.hosts
        self.control = scene.control
        self.tracker = scene.tracker
        self.key = secrets.token_hex(4)
        self.has_until = has_until
        self.chosen_job = job
        self.interceptions: list[Interception] = []
        self.healed = threading.Event()
        self.target: Record | None = None
        self._name = name
        self._pause = pause
        self._cue = cue
        self._cures = contextlib.ExitStack()
        self._sequels: list[Callable[[], object]] = []
        self._threads: list[threading.Thread] = []

    def missed(self, why: str) -> FaultNeverFired:
        return FaultNeverFired(f"{self._name} had no effect: {why}.")

    def job(self) -> Record:
        """The job to act on, once it runs. It stays paused until the fault is applied."""
        if self.target:
            return self.target
        waiting_for = "it"
        for _ in self.tracker.watch(Deadline()):
            record = self._candidate()
            if record is None:
                continue
            waiting_for = f"job {record.id}"
            if record.is_on_nodes and self._pause.add(record.number):
                self.target = record
                return record
        raise self.missed(f"{waiting_for} did not start to run")

    def _candidate(self) -> Record | None:
        tracker, cue = self.tracker, self._cue
        job = self.chosen_job or cue.submitted or (cue.caller and tracker.id_of(cue.caller))
        known = [r for name in ([job] if job else tracker.job_ids()) for r in tracker.records(name)]
        live = [record for record in known if not tracker.is_final(record)]
        if len(live) > 1:
            names = ", ".join(record.id for record in live[:8])
            raise UsageError(
                f"{self._name} could mean any of the jobs {names}.\n"
                "  Name one with inject(..., job=...), or trigger on its output."
            )
        if live:
            return live[0]
        if job and known:
            raise self.missed(f"job {job} had ended")
        if not job and not cue.caller:
            raise UsageError(
                f"{self._name} needs a job, and none is waiting or running.\n"
                "  Submit one first, or give inject() a trigger such as when.output(...)."
            )
        return None

    def node(self, named: str | None) -> str:
        """The node to act on: the one named, the one that triggered, or the job's first."""
        if named:
            self.hosts.require_node(named)
            return named
        if self._cue.host in self.hosts.nodes and not (self.chosen_job or self._cue.submitted):
            return self._cue.host
        return self.job().nodes[0]

    def await_signal(self, seconds: float) -> None:
        """Keep the job paused until Slurm's signal has reached it, or for `seconds` at most."""
        job = self.job()
        asked = [
            self.hosts[node].ask("await_signal", job=job.number, timeout=Deadline(seconds).seconds)
            for node in job.nodes
        ]
        for node, reply in zip(job.nodes, asked, strict=True):
            seen = self.hosts[node].result(reply)
            self._pause.condemned.update((node, thread) for thread in seen["condemned"])
            for name in seen["signals"]:
                self.scene.journal.note("signal", name, job=job.number, host=node)

    def watch_attempt(self, deadline: Deadline) -> Iterator[Record]:
        """Yield the target's latest record until its attempt ends or the fault is healed."""
        job = self.job()
        for _ in self.tracker.watch(deadline):
            if self.healed.is_set() or self.tracker.has_ended(job):
                return
            yield from self.tracker.records(job.id)

    def on_heal(self, cure: Callable[[], object]) -> None:
        """Cures run last to first, also after an `_apply` that failed half-way."""
        self._cures.callback(cure)

    def claim(self, what: Hashable, harm: Callable[[], object], cure: Callable[[], object]) -> None:
        """Do a harm that other faults may want too: the first does it, and the last cures it."""
        claims = self.scene.claims

        def release() -> None:
            with self.scene.claiming:
                claims[what] -= 1
                if not claims[what]:
                    cure()

        with self.scene.claiming:
            claims[what] += 1
            self.on_heal(release)
            if claims[what] == 1:
                harm()

    def afterwards(self, sequel: Callable[[], object]) -> None:
        """Carry on in the background once the job runs again. It must end when `healed` is set."""
        self._sequels.append(sequel)

    def start_sequels(self) -> None:
        self._threads += map(self.scene.in_background, self._sequels)

    def heal(self) -> None:
        self.healed.set()
        for thread in self._threads:
            thread.join()
        self._cures.close()
