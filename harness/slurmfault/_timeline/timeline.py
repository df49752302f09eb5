"""Take the events of one test: count them, fire and heal faults, and answer the held calls."""

import contextlib
import itertools
import math
import queue
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import FaultNeverFired, SlurmfaultError
from slurmfault._hosts.host import AgentError, Disconnected, Host
from slurmfault._protocol.events import (
    Completions,
    Effort,
    HeldCommand,
    HeldFileCall,
    KilledForMemory,
    NotedCalls,
)
from slurmfault._protocol.requests import (
    AwaitDeath,
    SendNotes,
    WatchCommands,
    WatchEffort,
    WatchFiles,
)
from slurmfault._protocol.wire import Message, Request
from slurmfault._timeline.events import Call, CommandCall, EffortEvent, Event, FileCall, StateEvent
from slurmfault._timeline.fault import Fault, is_built_in
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.lifecycle import Lifecycle
from slurmfault._timeline.pause import Pause
from slurmfault._timeline.session import Session
from slurmfault._timeline.trigger import Trigger
from slurmfault._timeline.watches import (
    LOG_OPENS,
    CommandWatch,
    EffortWatch,
    EventT,
    FileWatch,
    NotedWatch,
    Watch,
)

_MOST_SAVES_NOTED = 2000

_Due = list[tuple[Lifecycle, Trigger, Event]]


class _Marker(Event):
    """Tells when all the events before it have been considered."""

    def __init__(self) -> None:
        self.is_reached = threading.Event()


@dataclass
class _Batch(Event):
    calls: Sequence[FileCall]


class Timeline:
    """One thread takes the events in order. It never waits: what must wait gets its own thread."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._lifecycles: dict[Injection, Lifecycle] = {}
        self._observers: list[tuple[Watch[Any], Callable[[Any], object]]] = []
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._publishing = threading.Lock()
        self._published: dict[tuple[str, type], Request[None]] = {}
        self._looking_up: dict[int, threading.Event] = {}
        """By job, set once the tracker has been asked for its id."""
        self._pausing: dict[int, threading.Event] = {}
        """By job, set once a trigger on its state has paused it."""
        self._clock_offset = math.inf
        """From the hosts' monotonic clock to the journal's, by the quickest message so far."""
        session.tracker.on_wait = self.settle
        session.hosts.on_event = self._on_event
        session.in_background(self._dispatch)
        self._publish_watches()

    def inject(
        self,
        fault: Fault,
        when: Trigger | None = None,
        *,
        until: Trigger | None = None,
        job: str | None = None,
        required: bool = True,
    ) -> Injection:
        __tracebackhide__ = True
        lifecycle = Lifecycle(
            self.session,
            fault,
            when,
            until=until,
            job=job,
            required=required,
            publish=self._publish_watches,
            post=self._events.put,
        )
        injection = Injection(lifecycle)
        self._lifecycles[injection] = lifecycle
        self.session.journal.note("armed", repr(injection))
        earlier = when and when.follows
        if isinstance(earlier, Injection):
            self._lifecycles[earlier].successors.append(lifecycle)
        if not isinstance(earlier, Injection) or earlier.fired:
            lifecycle.arm()
        return injection

    def lifecycle_of(self, injection: Injection) -> Lifecycle:
        return self._lifecycles[injection]

    def observe(self, watch: Watch[EventT], observer: Callable[[EventT], object]) -> None:
        """Show `observer` each call that the watch selects, before any trigger or fault sees it."""
        self._observers.append((watch, observer))
        self._publish_watches()

    def note_saves(self) -> None:
        """Add to the journal each file that a job finishes writing, or renames."""
        counts = itertools.count()

        def note(call: FileCall) -> None:
            held = call.held
            if call.job and "__pycache__" not in held.path and next(counts) < _MOST_SAVES_NOTED:
                text = f"{held.op} {held.target or held.path}"
                self.session.journal.note("save", text, job=call.job)

        self.observe(FileWatch(ops=("close", "rename"), log=False, notes=True), note)

    def await_notes(self) -> None:
        """Return once the observers have been shown each call that was made so far."""
        self.session.hosts.call(self.session.hosts.names, SendNotes())
        self._await_events()

    def settle(self, finished: bool) -> None:
        """Raise what went wrong in the background; once `finished`, wait for all that is due."""
        __tracebackhide__ = True
        if self.session.changing_faults[threading.get_ident()]:
            return  # a fault that waits for its job must not wait for itself
        if finished:
            self._catch_up()
            for lifecycle in self._all():
                lifecycle.settle()
        if self.session.errors:
            raise self.session.errors.pop(0)

    def verify(self) -> None:
        """Raise unless every required fault had an effect."""
        __tracebackhide__ = True
        self.settle(True)
        for lifecycle in self._all():
            if lifecycle.required and not lifecycle.hits:
                raise FaultNeverFired(lifecycle.why_no_hit())

    def heal(self, *, built_in: bool) -> None:
        """Heal users' own faults, and the others too with `built_in`. The last goes first."""
        __tracebackhide__ = True
        with contextlib.ExitStack() as healings:
            for lifecycle in self._all():
                if built_in or not is_built_in(lifecycle.fault):
                    healings.callback(lifecycle.heal, is_test_over=True)

    def close(self, *, keep_output: bool = False) -> None:
        self.session.close(keep_output=keep_output)
        self._events.put(None)
        for lifecycle in self._all():
            lifecycle.release_calls()

    def _catch_up(self) -> None:
        """Return once every change of state that is known has been shown to the triggers."""
        if any([lifecycle.post_transitions() for lifecycle in self._all()]):  # noqa: C419 (all post)
            self._await_events()

    def _await_events(self) -> None:
        self._events.put(marker := _Marker())
        deadline = Deadline()
        while not (marker.is_reached.wait(1) or self.session.closed.is_set()):
            if deadline.passed:
                raise SlurmfaultError(f"The timeline took no event for {deadline.seconds:g} s.")

    def _all(self) -> list[Lifecycle]:
        return list(self._lifecycles.copy().values())

    def _watches(self) -> list[Watch[Any]]:
        injected = [watch for lifecycle in self._all() for watch in lifecycle.watches()]
        return [LOG_OPENS, *injected, *(watch for watch, _ in self._observers)]

    def _publish_watches(self) -> None:
        hosts = self.session.hosts
        with self._publishing:
            watches = self._watches()
            commands = sorted({w.command for w in watches if isinstance(w, CommandWatch)})
            is_measured = any(isinstance(watch, EffortWatch) for watch in watches)
            noted = [watch for watch in watches if isinstance(watch, NotedWatch)]
            passes = min((each.passes for each in noted if each.passes is not None), default=None)
            watches += [watch for each in noted for watch in each.held]
            asked = []
            for name in hosts.names:
                files = [w for w in watches if isinstance(w, FileWatch) and w.host in (None, name)]
                for request in (
                    WatchFiles([watch.pattern() for watch in files], passes),
                    WatchCommands(commands),
                    WatchEffort(is_measured and name in hosts.nodes),
                ):
                    if self._published.get((name, type(request))) != request:
                        self._published[name, type(request)] = request
                        asked.append(hosts[name].ask(request))
            for pending in asked:
                pending.result()

    def _on_event(self, host: Host, message: Message) -> None:
        if isinstance(message, Completions):
            self.session.tracker.completions(message.data)
        elif isinstance(message, HeldFileCall):
            self._events.put(FileCall(host, message, message.at + self._offset(message.at)))
        elif isinstance(message, NotedCalls):
            offset = self._offset(message.sent)
            self._events.put(_Batch([FileCall(host, c, c.at + offset) for c in message.calls()]))
        elif isinstance(message, HeldCommand):
            self._events.put(CommandCall(host, message))
        elif isinstance(message, Effort):
            self._events.put(EffortEvent(host, message))
        elif isinstance(message, KilledForMemory):
            self.session.journal.note_incident(
                f"{host.name} was past Site.host_memory_mb, which this engine cannot enforce, so "
                f"slurmfault killed {message.program!r} at {message.size >> 20} MB.",
                host=host.name,
            )
        elif isinstance(message, Disconnected):
            error = AgentError(host.name, message.reason)
            self.session.spoil(f"the loss of {host.name}", may_fail_nodes=True)
            self.session.journal.note_incident(f"No fault caused this: {error}", host=host.name)
            self.session.errors.append(error)
            self.session.tracker.wake()

    def _offset(self, sent: float) -> float:
        self._clock_offset = min(self._clock_offset, self.session.journal.now() - sent)
        return self._clock_offset

    def _dispatch(self) -> None:
        while event := self._events.get():
            try:
                if isinstance(event, _Marker):
                    event.is_reached.set()
                elif isinstance(event, _Batch):
                    self._consider_noted(event.calls)
                elif isinstance(event, Call) and (ready := self._obstacle(event)):
                    self.session.in_background(partial(self._post_once, ready, event))
                else:
                    self._consider(event)
            except Exception as error:
                self.session.report(error)
                if isinstance(event, Call):
                    event.answer()

    def _obstacle(self, call: Call) -> threading.Event | None:
        """What must happen before a call can be considered, if anything."""
        if (job := call.job) is None:
            return None
        if job not in self._looking_up and any(each.needs_job_ids for each in self._all()):
            self._looking_up[job] = threading.Event()
            self.session.in_background(partial(self._look_up, self._looking_up[job]))
        waits = [self._looking_up.get(job)]
        if isinstance(call, FileCall) and call.launches_task:
            waits.append(self._pausing.get(job))
        return next((ready for ready in waits if ready and not ready.is_set()), None)

    def _look_up(self, ready: threading.Event) -> None:
        try:
            self.session.tracker.refresh()
        finally:
            ready.set()

    def _post_once(self, ready: threading.Event, call: Call) -> None:
        ready.wait()
        self._events.put(call)

    def _consider_noted(self, calls: Sequence[FileCall]) -> None:
        """No fault can take such a call, and few triggers count it."""
        if any(isinstance(watch, NotedWatch) for watch in self._watches()):
            for call in calls:
                self._consider(call)
            return
        noting = [each for each in self._observers if getattr(each[0], "notes", False)]
        for call in calls:
            for watch, observer in noting:
                if watch.select(call):
                    observer(call)

    def _consider(self, event: Event) -> None:
        events = [event]
        if isinstance(event, FileCall):
            tracker = self.session.tracker
            if event.job and event.opens_log:
                event.record = tracker.log_opened(event.job, event.host.name, event.held.path)
                # While this call is held, the job has not run its first instruction.
                if event.launches_task:
                    events.append(StateEvent(tracker.launching(event.job)))
        for watch, observer in self._observers:
            if watch.select(event):
                observer(event)
        due: _Due = []
        for lifecycle in self._all():
            claims = ((lifecycle, t, each) for each in events if (t := lifecycle.claim(each)))
            due += itertools.islice(claims, 1)
        if due:
            is_paused = threading.Event()
            if isinstance(event, StateEvent):
                self._pausing[event.job] = is_paused
            self.session.in_background(partial(self._deliver, event, due, is_paused))
        elif isinstance(event, Call):
            self._answer(event)

    def _deliver(self, event: Event, due: _Due, is_paused: threading.Event) -> None:
        """Fire or heal, while neither the call nor the job that made it can move on."""
        session = self.session
        host = event.host.name if isinstance(event, Call) else None
        try:
            with Pause(session.hosts) as pause:
                self._hold_job(event, pause)
                is_paused.set()
                while due:
                    lifecycle, trigger, claimed = due[0]
                    session.journal.note("trigger", repr(trigger), job=event.job, host=host)
                    trigger.prepare(claimed)
                    due.pop(0)
                    lifecycle.advance(pause, event)
            # A shell's child gets no SIGTERM. Let go, it would race with the SIGKILL that follows.
            if (
                isinstance(event, FileCall)
                and not event.answered
                and (host, event.held.thread) in pause.doomed
            ):
                event.host.call(AwaitDeath(event.held.thread, Deadline(3).seconds))
        except BaseException as error:
            session.report(error)  # before any waiter wakes
        finally:
            is_paused.set()
            with contextlib.ExitStack() as rest:
                if isinstance(event, Call):
                    rest.callback(self._answer, event)
                for lifecycle, _, _ in due:  # only after an error
                    rest.callback(lifecycle.abandon)

    def _hold_job(self, event: Event, pause: Pause) -> None:
        has_left_its_nodes = isinstance(event, StateEvent) and event.transition.state != "RUNNING"
        if event.job and not has_left_its_nodes:
            pause.add(event.job)
            if isinstance(event, FileCall) and event.held.is_done:
                # The kernel locks a file during a write, and Slurm writes to the log before it
                # signals. The pause holds the job from here on.
                event.answer()

    def _answer(self, call: Call) -> None:
        """Let the faults in force decide, and answer once those that hold the call let it go."""
        waits = [wait for lifecycle in self._all() for wait in lifecycle.intercept(call)]

        def finish() -> None:
            try:
                for wait in waits:
                    wait()
            except BaseException as error:  # in a user's own function
                self.session.report(error)
            if isinstance(call, CommandCall):
                commands = (w for w in self._watches() if isinstance(w, CommandWatch))
                ends = [w for w in commands if w.after and w.command == call.held.op]
                call.verdict.report_end = bool(ends)
                call.verdict.capture = any(watch.captures for watch in ends)
                call.verdict.copy = any(watch.copies for watch in ends)
            call.answer()

        if waits:
            self.session.in_background(finish)
        else:
            finish()
