"""One fault's life in one test: armed, in force, healed."""

import threading
from collections.abc import Callable

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import DeadlineExceeded, FaultNeverFired
from slurmfault._base.validate import require_seconds
from slurmfault._slurm.job import Job, last_lines
from slurmfault._timeline.calls import Call, Watch
from slurmfault._timeline.fault import Fault, Interception
from slurmfault._timeline.stage import Cue, Pause, Scene, Stage
from slurmfault._timeline.trigger import Trigger

_HITS_NOTED = 20


class Injection:
    """A fault that was handed to `Cluster.inject`."""

    def __init__(
        self,
        scene: Scene,
        fault: Fault,
        when: Trigger | None,
        *,
        until: Trigger | None,
        job: str | None,
        required: bool,
        on_change: Callable[[], None],
    ) -> None:
        self._scene = scene
        self._fault = fault
        self._when = when
        self._until = until
        self._job = job
        self._required = required
        self._on_change = on_change
        self._awaited = when
        self._counter = when._new_counter() if when else None
        self._stage: Stage | None = None
        self._fired = False
        self._over = False
        self._hits = 0
        self._miss: FaultNeverFired | None = None
        self._changed = threading.Condition()
        self._busy = False

    def __repr__(self) -> str:
        when = f" at {self._when!r}" if self._when else ""
        until = f" until {self._until!r}" if self._until else ""
        return f"{self._fault!r}{when}{until}"

    @property
    def fired(self) -> bool:
        """Whether the fault has been applied. It stays true after healing."""
        self._settle()
        return self._fired

    @property
    def hits(self) -> int:
        """How many calls it has failed, delayed or changed. 1 for a fault that takes no calls."""
        self._settle()
        return self._count()

    def heal(self) -> None:
        """End the fault, or disarm it if it has not fired. Safe to call again."""
        with self._changed:
            self._settle()
            if self._over:
                return
            self._awaited, self._busy = None, True
        self._heal()

    def wait(self, *, timeout: float = 120) -> "Injection":
        """Return once the fault has had its first hit. Raises `DeadlineExceeded`."""
        __tracebackhide__ = True
        require_seconds("timeout", timeout)
        deadline = Deadline(timeout)
        with self._changed:
            self._changed.wait_for(
                lambda: not self._busy and (self._count() or self._over), deadline.remaining
            )
        self._scene.tracker.settle(False)
        if not self._count():
            raise DeadlineExceeded(f"Waited {deadline.seconds:g} s. {self._why_no_hit()}")
        return self

    def _settle(self) -> None:
        """Let a firing or healing that is under way finish: its effects may be visible already."""
        with self._changed:
            self._changed.wait_for(lambda: not self._busy)

    def _count(self) -> int:
        counted = self._stage and any(claim.must_hit for claim in self._stage.interceptions)
        return self._hits if counted else int(self._fired)

    def _interceptions(self) -> list[Interception]:
        return self._stage.interceptions if self._stage and self._fired and not self._over else []

    def _watches(self) -> list[Watch]:
        awaited = [self._awaited._watch] if self._awaited else []
        return awaited + [claim.watch for claim in self._interceptions()]

    def _is_due(self, call: Call) -> Trigger | None:
        """Count a call. If it is the awaited one, the caller must go on to `_advance`."""
        with self._changed:
            trigger = self._awaited
            if not (trigger and self._counter and trigger._watch.matches(call)):
                return None
            if not self._counter(call):
                return None
            self._awaited, self._busy = None, True
            return trigger

    def _advance(self, pause: Pause, cue: Cue) -> None:
        if self._fired:
            self._heal()
        else:
            self._fire(pause, cue)

    def _fire(self, pause: Pause, cue: Cue) -> None:
        self._busy = True
        name = repr(self._fault)
        stage = Stage(self._scene, name, pause, cue, job=self._job, has_until=bool(self._until))
        self._stage = stage
        try:
            self._fault._apply(stage)
        except BaseException as error:
            if isinstance(error, FaultNeverFired):
                self._miss = error
            elif self._when:
                self._scene.errors.append(error)
            self._scene.journal.note("error", str(error))
            self._heal()
            if not self._when and (self._required or not self._miss):
                self._required = False  # the caller hears of it now
                raise
            return
        target = stage.target.number if stage.target else cue.caller
        self._scene.journal.note("fault", f"{name} is in force", job=target, host=cue.host)
        stage.start_sequels()
        self._counter = self._until._new_counter() if self._until else None
        self._fired, self._awaited = True, self._until
        self._finish_change()

    def _heal(self) -> None:
        self._over = True
        try:
            if self._stage:
                self._stage.heal()
                self._scene.journal.note("heal", repr(self._fault))
        finally:
            self._finish_change()

    def _finish_change(self) -> None:
        try:
            self._on_change()
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()

    def _intercept(self, call: Call) -> Callable[[], object] | None:
        """Set the call's verdict. Returns a wait that must pass before it is answered, if any."""
        stage = self._stage
        with self._changed:
            for claim in self._interceptions():
                if stage and claim.watch.matches(call) and self._covers(call) and claim.act(call):
                    self._hits += 1
                    self._changed.notify_all()
                    if self._hits <= _HITS_NOTED:
                        text = f"{self._fault!r}: {call}"
                        self._scene.journal.note("hit", text, job=call.job, host=call.host.name)
                    if claim.hold != 0:
                        return lambda: stage.healed.wait(claim.hold)
        return None

    def _covers(self, call: Call) -> bool:
        """With `job=`, a fault that takes calls takes only that job's."""
        if self._job is None or (self._stage and self._stage.target):
            return True
        tracker = self._scene.tracker
        if call.job and not tracker.id_of(call.job):
            tracker.refresh()
        return any(r.number == call.job and r.nodes for r in tracker.records(self._job))

    def _verify(self) -> None:
        __tracebackhide__ = True
        if self._required and not self.hits:
            raise FaultNeverFired(self._why_no_hit())

    def _why_no_hit(self) -> str:
        if self._miss:
            return str(self._miss)
        if self._fired or not self._when:
            return (
                f"{self._fault!r} was in force, but no call met it.\n"
                "  Check its settings against what the job does, or pass required=False."
            )
        tracker = self._scene.tracker
        message = f"{self._fault!r} waited for {self._when!r}, which did not happen."
        tracker.refresh()
        for job in (Job(tracker, name) for name in tracker.job_ids()[-2:]):
            message += (
                f"\n  Job {job.id} is {job.state}. It last printed:{last_lines(job.output, 2)}"
            )
        return f"{message}\n  {self._when._advice}"
