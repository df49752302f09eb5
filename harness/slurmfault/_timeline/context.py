"""What one fault can reach while it is applied: its target, and the means to undo its work."""

import contextlib
import secrets
import threading
from collections.abc import (
    AsyncGenerator,
    Callable,
    Coroutine,
    Generator,
    Hashable,
    Iterator,
    Mapping,
    Sequence,
)
from functools import cached_property, partial
from typing import Any

from slurmfault._base.deadline import FOR_EVER, Deadline
from slurmfault._base.errors import SlurmfaultError, UsageError
from slurmfault._base.validate import require_seconds
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import AwaitSignal, CountHits, DropCaches, Lift
from slurmfault._protocol.wire import Request
from slurmfault._site.description import LOGIN
from slurmfault._slurm.job import Job
from slurmfault._slurm.records import Record
from slurmfault._slurm.shell import Result, Shell
from slurmfault._timeline.commands import LONGEST_CHANGE, Commands
from slurmfault._timeline.effect import Effect
from slurmfault._timeline.events import Event, FileCall
from slurmfault._timeline.fault import Fault, is_built_in
from slurmfault._timeline.interception import Interception
from slurmfault._timeline.pause import Pause
from slurmfault._timeline.session import Session
from slurmfault._timeline.target import Target

_CONTEXT_MANAGERS = contextlib.ContextDecorator | contextlib.AsyncContextDecorator


def _require_done(returned: object, function: str) -> None:
    """Refuse what a call gives in place of running its body, or of applying a fault."""
    __tracebackhide__ = True
    if isinstance(returned, Fault):
        raise UsageError(f"{function} returned {returned!r}. Give that to context.apply().")
    if isinstance(returned, Generator | Coroutine):
        returned.close()
    elif not isinstance(returned, AsyncGenerator | _CONTEXT_MANAGERS):
        return
    raise UsageError(
        f"{function} yields or is async, so its body never ran.\n"
        "  Make it a plain function, and give each undo to context.on_heal()."
    )


class FaultContext:
    """`fault.Context`, which describes the first five members, and what built-in faults need."""

    def __init__(
        self,
        session: Session,
        name: str,
        pause: Pause,
        event: Event,
        *,
        job: str | None,
        has_until: bool,
    ) -> None:
        self.session = session
        self.hosts = session.hosts
        self.control = session.control
        self.tracker = session.tracker
        self.target = Target(session, name, pause, event, job)
        self.has_until = has_until
        self.interceptions: list[Interception[Any]] = []
        self.effects: list[Effect] = []
        """Without any, and without interceptions, a fault that was applied has one hit."""
        self.commands = Commands()
        self.healed = threading.Event()
        self._name = name
        self._pause = pause
        self._event = event
        self._undos = contextlib.ExitStack()
        self._follow_ups: list[Callable[[], object]] = []
        self._threads: list[threading.Thread] = []

    @cached_property
    def job(self) -> Job | None:
        record = self.target.identify()
        if record and record.state != "COMPLETING":
            self.target.hold(record)
        return Job(self.tracker, record.id) if record else None

    @cached_property
    def node(self) -> str:
        if self.target.triggering_host not in self.hosts.nodes:
            record = self.target.identify()
            if record is None or self.tracker.is_final(record):
                return record.nodes[0] if record and record.nodes else LOGIN
        return self.choose_node(None)

    def run(
        self,
        command: str,
        *,
        on: str = LOGIN,
        timeout: float = 120,
        env: Mapping[str, str] | None = None,
        user: str = USER,
    ) -> Result:
        __tracebackhide__ = True
        call = self._event
        # While its call is held, the job keeps that file or folder locked in its host's kernel.
        is_locked = isinstance(call, FileCall) and not call.answered and call.host.name == on
        shell = Shell(
            command=command, env=env or {}, user=user, watched=False, bypasses_mount=is_locked
        )
        require_seconds("timeout", timeout)
        result = self.commands.run(partial(self.session.run, shell, on), timeout)
        if is_locked:
            self.hosts[on].call(DropCaches(recount=True))
        return result

    def on_heal(self, undo: Callable[[], object]) -> None:
        if not callable(undo):
            raise UsageError(f"on_heal takes a function, such as `lambda: ...`, not {undo!r}.")
        self._undos.callback(lambda: _require_done(undo(), "A function for on_heal"))

    def apply(self, fault: Fault) -> None:
        __tracebackhide__ = True
        if not isinstance(fault, Fault):
            raise UsageError(f"apply takes a value such as faults.Kill(), not {fault!r}.")
        if not is_built_in(fault):
            self.session.spoil("a fault of the user's own", may_fail_nodes=True)
        apply: Callable[[FaultContext], object] = fault.apply
        with self.commands.checked(self.target.missed):
            _require_done(apply(self), f"{type(fault).__name__}.apply")

    def choose_node(self, named: str | None) -> str:
        """The node to act on: the one named, the one that triggered, or the job's first."""
        if named:
            self.hosts.require_node(named)
            return named
        if (host := self.target.triggering_host) and host in self.hosts.nodes:
            return host
        return self.target.running(started=False).nodes[0]

    @staticmethod
    def new_key() -> str:
        """A name under which hosts keep one change apart from those of other faults."""
        return secrets.token_hex(4)

    def claim(self, what: Hashable, do: Callable[[], object], undo: Callable[[], object]) -> None:
        """Bring about what other faults may want too: the first does it, and the last undoes it."""
        claims = self.session.claims

        def release() -> None:
            with self.session.claiming:
                claims[what] -= 1
                if not claims[what]:
                    undo()

        with self.session.claiming:
            claims[what] += 1
            self.on_heal(release)
            if claims[what] == 1:
                do()

    def hits_on(self, names: Sequence[str], key: str) -> int:
        """How much the restriction `key` has changed on those hosts."""
        return sum(self.hosts.call(names, CountHits(key)).values())

    def restrict(
        self, names: Sequence[str], request: Callable[[str], Request[None]], why_none: str
    ) -> None:
        """Impose `request(key)` on those hosts until the fault heals, and take its hits."""
        key = self.new_key()
        self.on_heal(partial(self.hosts.call, names, Lift(key)))
        self.hosts.call(names, request(key))
        self.effects.append(Effect(partial(self.hits_on, names, key), why_none))

    def await_signal(self, seconds: float, number: int = 0) -> bool:
        """Keep the job paused until Slurm's signal has reached it, or for `seconds` at most.

        Returns whether it came. With a `number`, no other signal counts.
        """
        job, has_come = self.target.running(), False
        request = AwaitSignal(job.number, Deadline(seconds).seconds, number)
        for node, seen in self.hosts.call(job.nodes, request).items():
            self._pause.doomed.update((node, thread) for thread in seen.doomed)
            has_come |= seen.has_come
            for name in seen.signals:
                self.session.journal.note("signal", name, job=job.number, host=node)
        return has_come

    def watch_attempt(self, deadline: Deadline) -> Iterator[Record]:
        """Yield the target's latest record until its attempt ends or the fault is healed."""
        job = self.target.running(started=False)
        for _ in self.tracker.watch(deadline):
            if self.healed.is_set() or self.tracker.has_ended(job):
                return
            yield from self.tracker.records(job.id)

    def await_last_process(self) -> None:
        """Return once nothing is left of the target's attempt, or the fault is healed."""
        job = self.target.running(started=False)
        for _ in self.tracker.watch(Deadline(FOR_EVER)):
            is_dying = any(r.state == "COMPLETING" for r in self.tracker.records(job.id))
            if self.healed.is_set() or (self.tracker.has_ended(job) and not is_dying):
                return

    def afterwards(self, follow_up: Callable[[], object]) -> None:
        """Carry on in the background once the job runs again. It must end when `healed` is set."""
        self._follow_ups.append(follow_up)

    def start_follow_ups(self) -> None:
        self._threads += map(self.session.in_background, self._follow_ups)

    def heal(self, *, checked: bool) -> None:
        """With `checked`, an undo's command must not fail unnoticed."""
        __tracebackhide__ = True
        self.healed.set()
        self.tracker.wake()
        deadline = Deadline(LONGEST_CHANGE)
        for thread in self._threads:
            thread.join(deadline.remaining)
        with self.commands.checked(self._unhealed) if checked else contextlib.nullcontext():
            self._undos.close()
        if any(thread.is_alive() for thread in self._threads):
            raise self._unhealed(f"its work in the background went on for {deadline.seconds:g} s")

    def _unhealed(self, why: str) -> SlurmfaultError:
        self.session.spoil(f"{self._name}, which did not heal")
        return SlurmfaultError(f"{self._name} did not heal: {why}.")
