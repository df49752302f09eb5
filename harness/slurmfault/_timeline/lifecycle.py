"""One injection's life, as a state machine.

    WAITING -> ARMED -> APPLYING -> IN_FORCE -> HEALING -> HEALED

`heal` leads to HEALING from any state but APPLYING, whose end it waits for. An `apply` that raises
leads there too. The thread that enters APPLYING or HEALING does that work without the lock, and is
the only one that leaves the state.
"""

import enum
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from slurmfault._base.deadline import FOR_EVER, Deadline
from slurmfault._base.errors import FaultNeverFired, SlurmfaultError
from slurmfault._slurm.job import all_jobs, last_lines
from slurmfault._slurm.records import Record
from slurmfault._timeline.commands import LONGEST_CHANGE
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import Call, Event, FileCall, StateEvent, TimerEvent
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.pause import Pause
from slurmfault._timeline.session import Session
from slurmfault._timeline.trigger import Trigger
from slurmfault._timeline.watches import FREE, StateWatch, TimerWatch, Watch

_HITS_NOTED = 20
# An `Effect` announces nothing.
_LOOK_FOR_EFFECTS = 0.1


class State(enum.Enum):
    WAITING = "its trigger does not count yet"
    ARMED = "its trigger counts"
    APPLYING = "the fault is being applied"
    IN_FORCE = "it takes calls, and its `until` counts"
    HEALING = "the fault is being undone"
    HEALED = "it is over, whether or not it fired"


class Lifecycle:
    def __init__(
        self,
        session: Session,
        fault: Fault,
        when: Trigger | None,
        *,
        until: Trigger | None,
        job: str | None,
        required: bool,
        publish: Callable[[], None],
        post: Callable[[Event], None],
    ) -> None:
        """`publish` brings the hosts' watches up to date, and `post` queues an event."""
        self.fault = fault
        self.required = required
        self.state = State.WAITING
        self.has_fired = False
        self.successors: list[Lifecycle] = []
        """Those that are armed once this one has fired."""
        self.needs_job_ids = bool(job) or any(t and t.needs_job_ids for t in (when, until))
        self._session = session
        self._when = when
        self._until = until
        self._job = job
        self._publish = publish
        self._post = post
        self._context: FaultContext | None = None
        self._counter: Callable[[Any], bool] = lambda event: False
        self._first_transition = 0
        self._miss: FaultNeverFired | None = None
        self._calls_hit = 0
        self._has_met_a_call = False
        self._deadline = Deadline(LONGEST_CHANGE)
        self._changed = threading.Condition()

    def __repr__(self) -> str:
        when = f" at {self._when!r}" if self._when else ""
        until = f" until {self._until!r}" if self._until else ""
        return f"{self.fault!r}{when}{until}"

    @property
    def hits(self) -> int:
        if not (self.has_fired and self._context):
            return 0
        effects = self._context.effects
        if not (effects or any(each.must_hit for each in self._context.interceptions)):
            return 1
        return self._calls_hit + sum(effect.hits() for effect in effects)

    @property
    def miss(self) -> FaultNeverFired | None:
        """Why the fault has had no effect, although its trigger came."""
        if self.has_fired and self._context and self._context.effects and not self.hits:
            return self._context.target.missed(self._context.effects[0].why_none)
        return self._miss

    @property
    def attempt(self) -> Record | None:
        """That of a job, if the fault has acted on one."""
        return self._context.target.attempt if self._context else None

    @property
    def takes_calls(self) -> bool:
        return self.state is State.IN_FORCE and bool(self._context and self._context.interceptions)

    def watches(self) -> list[Watch[Any]]:
        """What hosts must report. They learn of it before the state that needs it begins."""
        if self.state in (State.WAITING, State.ARMED):
            return [self._when.watch] if self._when else []
        if self.state in (State.HEALING, State.HEALED) or not self._context:
            return []
        taken = [each.watch for each in self._context.interceptions]
        return [*taken, self._until.watch] if self._until else taken

    def arm(self) -> None:
        """Start counting, or without a trigger, fire now."""
        __tracebackhide__ = True
        if self._when:
            self._publish()
            self._start_counting(State.WAITING, State.ARMED, self._transitions_so_far(self._when))
        elif self._move(State.WAITING, State.APPLYING):
            with Pause(self._session.hosts) as pause:
                self._fire(pause, Event())

    def claim(self, event: Event) -> Trigger | None:
        """Count an event. If it is the awaited one, the caller must go on to `advance`."""
        with self._changed:
            trigger = self._awaited()
            if not (trigger and trigger.watch.select(event)):
                return None
            if isinstance(event, StateEvent) and event.transition.serial < self._first_transition:
                return None
            if not self._counter(event):
                return None
            self._enter(State.APPLYING if self.state is State.ARMED else State.HEALING)
            return trigger

    def post_transitions(self) -> bool:
        """Queue the change of state that this waits for, if it has come."""
        with self._changed:
            trigger, since = self._awaited(), self._first_transition
            if not (trigger and isinstance(trigger.watch, StateWatch)):
                return False
            events = map(StateEvent, self._session.tracker.transitions.all[since:])
            if event := next(filter(trigger.watch.select, events), None):
                self._post(event)
            return bool(event)

    def advance(self, pause: Pause, event: Event) -> None:
        """Fire or heal, after `claim`."""
        if self.state is State.APPLYING:
            self._fire(pause, event)
        else:
            self._undo()

    def abandon(self) -> None:
        """In place of `advance`, when the job could not be held."""
        self._move(State.APPLYING, State.HEALING)
        self._undo(checked=False)  # an undo may well fail if its step did

    def heal(self, *, is_test_over: bool = False) -> None:
        """Return once the fault is undone, by this thread or another."""
        __tracebackhide__ = True
        with self._changed:
            self.settle()
            if self.state is State.HEALED:
                return
            self._enter(State.HEALING)
        self._undo(checked=not is_test_over)

    def settle(self) -> None:
        """Let a firing or healing that is under way finish: its effects may be visible already."""
        __tracebackhide__ = True
        with self._changed:
            while self._is_changing():
                deadline = self._change_deadline()
                if deadline.passed:
                    self._session.spoil(f"{self.fault!r}, which does not end")
                    step = "apply" if self.state is State.APPLYING else "healing"
                    raise SlurmfaultError(
                        f"The {step} of {self.fault!r} still runs after {deadline.seconds:g} s.\n"
                        "  It must not wait for the job, which is held until then."
                    )
                self._changed.wait(deadline.remaining)

    def release_calls(self) -> None:
        """End the fault's threads and waits without undoing it, as its cluster is going."""
        if self._context:
            self._context.healed.set()
            for effect in self._context.effects:
                effect.hits()  # while the hosts can still be asked
        with self._changed:
            self._changed.notify_all()

    def await_hit(self, deadline: Deadline) -> bool:
        __tracebackhide__ = True

        while not deadline.passed:
            with self._changed:
                seen = (self.state, self._calls_hit)
                is_settled = not self._is_changing()
            is_over = seen[0] is State.HEALED or self._session.closed.is_set()
            if is_settled and (is_over or self.hits):  # which may ask a host, so without the lock
                break
            with self._changed:
                if seen == (self.state, self._calls_hit):
                    self._changed.wait(min(_LOOK_FOR_EFFECTS, deadline.remaining))
        self._session.tracker.on_wait(False)
        return bool(self.hits)

    def intercept(self, call: Call) -> list[Callable[[], object]]:
        """Set the call's verdict. Returns the waits that must pass before it is answered."""
        waits: list[Callable[[], object]] = []
        with self._changed:
            context = self._context
            if not (context and self.takes_calls and self._covers(context, call)):
                return waits
            for each in context.interceptions:
                if call.has_failed or not (each.watch.select(call) and each.act(call)):
                    continue
                if each.finish:
                    waits.append(partial(self._finish, each.finish, call))
                    continue
                self._count_hit(call)
                if each.on_hold:
                    waits.append(partial(each.on_hold, call))
                if each.hold != 0:
                    waits.append(partial(context.healed.wait, each.hold))
        return waits

    def _finish(self, finish: Callable[[Any], object], call: Call) -> None:
        is_changed = True  # an error is reported as itself, and not as a miss besides
        try:
            is_changed = finish(call) is not False
        finally:
            if is_changed:
                self._count_hit(call)
            else:
                self._has_met_a_call = True

    def _count_hit(self, call: Call) -> None:
        with self._changed:
            self._calls_hit += 1
            self._changed.notify_all()
            if self._calls_hit <= _HITS_NOTED:
                text = f"{self.fault!r}: {call}"
                self._session.journal.note("hit", text, job=call.job, host=call.host.name)

    def why_no_hit(self) -> str:
        if self._miss:
            return str(self._miss)
        if miss := self.miss:
            return f"{miss}\n  If that is as it should be, pass required=False."
        if self.has_fired or not self._when:
            why = "it changed no call" if self._has_met_a_call else "no call met it"
            return (
                f"{self.fault!r} was in force, but {why}.\n"
                "  Check its settings against what the job does, or pass required=False."
            )
        message = f"{self.fault!r} waited for {self._when!r}, which did not happen."
        for job in all_jobs(self._session.tracker)[-2:]:
            printed = last_lines(job.output, 2)
            message += f"\n  Job {job.id} is {job.state}. It last printed:{printed}"
        return f"{message}\n  {self._when.advice}"

    def _is_changing(self) -> bool:
        return self.state in (State.APPLYING, State.HEALING)

    def _change_deadline(self) -> Deadline:
        """A command that the fault runs has its own timeout, which comes on top."""
        commands = [self._context.commands.deadline] if self._context else []
        return max([self._deadline, *commands], key=lambda each: each.remaining)

    def _enter(self, state: State) -> None:
        self.state, self._deadline = state, Deadline(LONGEST_CHANGE)

    def _awaited(self) -> Trigger | None:
        return {State.ARMED: self._when, State.IN_FORCE: self._until}.get(self.state)

    def _move(self, expected: State, state: State) -> bool:
        with self._changed:
            if self.state is not expected:
                return False
            self._enter(state)
            self._changed.notify_all()
            return True

    def _transitions_so_far(self, trigger: Trigger | None) -> int:
        tracker = self._session.tracker
        if trigger and isinstance(trigger.watch, StateWatch):
            tracker.refresh()  # or an earlier change would pass for news
        return len(tracker.transitions.all)

    def _start_counting(self, expected: State, state: State, first_transition: int) -> None:
        with self._changed:
            if not self._move(expected, state) or not (trigger := self._awaited()):
                return
            self._counter, self._first_transition = trigger.new_counter(), first_transition
        if isinstance(trigger.watch, StateWatch):
            self._session.in_background(partial(self._follow_states, state))
        elif isinstance(trigger.watch, TimerWatch):
            self._session.in_background(partial(self._time, state, trigger.watch.seconds))

    def _follow_states(self, state: State) -> None:
        for _ in self._session.tracker.watch(Deadline(FOR_EVER)):
            if self.state is not state:
                return
            self.post_transitions()

    def _time(self, state: State, seconds: float) -> None:
        with self._changed:
            closed = self._session.closed
            self._changed.wait_for(lambda: self.state is not state or closed.is_set(), seconds)
        self._post(TimerEvent())

    def _fire(self, pause: Pause, event: Event) -> None:
        __tracebackhide__ = True
        session, name = self._session, repr(self.fault)
        context = FaultContext(
            session, name, pause, event, job=self._job, has_until=bool(self._until)
        )
        self._context = context
        try:
            before = self._transitions_so_far(self._until)
            with session.changing_a_fault():
                context.apply(self.fault)
            self._publish()
            for successor in self.successors:
                successor.arm()
        except BaseException as error:
            self._give_up(error)
            return
        attempt = context.target.attempt
        host = event.host.name if isinstance(event, Call) else None
        job = attempt.number if attempt else event.job
        session.journal.note("fault", f"{name} is in force", job=job, host=host)
        context.start_follow_ups()
        self.has_fired = True
        before = max(before, context.target.transitions_before)
        self._start_counting(State.APPLYING, State.IN_FORCE, before)

    def _give_up(self, error: BaseException) -> None:
        """Undo an `apply` that raised, and pass its error on to the test."""
        __tracebackhide__ = True
        self._miss = error if isinstance(error, FaultNeverFired) else None
        is_for_caller = not self._when and (self.required or not self._miss)
        if self._when and not self._miss:
            self._session.report(error)
        else:
            self._session.journal.note("error", str(error))
        self.required &= bool(self._miss) and not is_for_caller  # the test hears of it only once
        self.abandon()
        if is_for_caller:
            raise error

    def _undo(self, *, checked: bool = True) -> None:
        __tracebackhide__ = True
        try:
            try:
                if self._context:
                    with self._session.changing_a_fault():
                        self._context.heal(checked=checked)
                    self._session.journal.note("heal", repr(self.fault))
            finally:
                self._publish()
        finally:
            self._move(State.HEALING, State.HEALED)

    def _covers(self, context: FaultContext, call: Call) -> bool:
        """With `job=`, a fault that only takes calls takes only that job's."""
        if self._job is None or context.target.attempt:
            return True
        if isinstance(call, FileCall) and call.held.op == FREE:
            return True  # space is free, whoever has freed it
        tracker = self._session.tracker
        parts = (part for job in tracker.records(self._job) for part in tracker.components(job))
        return any(part.number == call.job and part.nodes for part in parts)
