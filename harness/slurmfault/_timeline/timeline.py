"""Answer the calls that hosts hold: count them, fire and heal faults, and give verdicts."""

import itertools
import queue
import threading
from collections.abc import Callable
from functools import partial

from slurmfault._base.deadline import Deadline
from slurmfault._hosts.host import Message
from slurmfault._slurm.records import submitted_id
from slurmfault._timeline.calls import LOG_OPENS, Call, CommandWatch, FileWatch, Watch
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.stage import Cue, Pause, Scene
from slurmfault._timeline.trigger import Trigger

_MOST_SAVES_NOTED = 2000


class Timeline:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._injections: list[Injection] = []
        self._observers: list[tuple[FileWatch, Callable[[Call], object]]] = []
        self._calls: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self._publishing = threading.Lock()
        self._published: dict[tuple[str, str], Message] = {}
        scene.tracker.settle = self.settle
        scene.hosts.on_event = self._on_event
        scene.in_background(self._dispatch)
        self._publish_watches()

    def inject(
        self,
        fault: Fault,
        when: Trigger | None,
        *,
        until: Trigger | None,
        job: str | None,
        required: bool,
    ) -> Injection:
        injection = Injection(
            self.scene,
            fault,
            when,
            until=until,
            job=job,
            required=required,
            on_change=self._publish_watches,
        )
        self._injections.append(injection)
        self.scene.journal.note("armed", repr(injection))
        if when:
            self._publish_watches()
        else:
            with Pause(self.scene.hosts) as pause:
                injection._fire(pause, Cue())
        return injection

    def observe(self, watch: FileWatch, observer: Callable[[Call], object]) -> None:
        """Show `observer` each call that the watch selects, before any trigger or fault sees it."""
        self._observers.append((watch, observer))
        self._publish_watches()

    def note_saves(self) -> None:
        """Add to the journal each file that a job finishes writing, or renames."""
        counts = itertools.count()

        def note(call: Call) -> None:
            if call.job and "__pycache__" not in call.path and next(counts) < _MOST_SAVES_NOTED:
                path = call.details.get("target") or call.path
                self.scene.journal.note("save", f"{call.op} {path}", job=call.job)

        self.observe(FileWatch(ops=("close", "rename"), log=False), note)

    def settle(self, finished: bool) -> None:
        """Raise what went wrong in the background; once `finished`, wait for all that is due."""
        __tracebackhide__ = True
        if finished:
            for injection in self._injections:
                injection._settle()
        if self.scene.errors:
            raise self.scene.errors.pop(0)

    def verify(self) -> None:
        """Raise unless every required fault had an effect."""
        __tracebackhide__ = True
        self.settle(True)
        for injection in self._injections:
            injection._verify()

    def heal_all(self) -> None:
        for injection in reversed(self._injections):
            injection.heal()

    def close(self) -> None:
        self._calls.put(None)
        for injection in self._injections:
            if injection._stage:
                injection._stage.healed.set()  # ends its threads

    def _watches(self) -> list[Watch]:
        injected = [watch for each in self._injections for watch in each._watches()]
        return [LOG_OPENS, *injected, *(watch for watch, _ in self._observers)]

    def _publish_watches(self) -> None:
        hosts = self.scene.hosts
        with self._publishing:
            watches = self._watches()
            commands = sorted({w.command for w in watches if isinstance(w, CommandWatch)})
            asked = []
            for name in hosts.names:
                files = [w for w in watches if isinstance(w, FileWatch) and w.host in (None, name)]
                watch_files = {"do": "watch", "watches": [watch.for_agent() for watch in files]}
                requests: dict[str, Message] = {
                    "filesystem": {"request": watch_files},
                    "watch_commands": {"commands": commands},
                }
                for do, arguments in requests.items():
                    if self._published.get((name, do)) != arguments:
                        self._published[name, do] = arguments
                        asked.append((hosts[name], hosts[name].ask(do, **arguments)))
            for host, reply in asked:
                host.result(reply)

    def _on_event(self, host: str, message: Message) -> None:
        """Runs in the host's listener, which also delivers replies, so it must not wait for one."""
        if message["event"] == "completions":
            self.scene.tracker.completions(message["data"])
        elif message["event"] in ("file", "command"):
            self._calls.put(Call(self.scene.hosts[host], message))

    def _dispatch(self) -> None:
        while call := self._calls.get():
            try:
                self._consider(call)
            except Exception as error:
                self.scene.errors.append(error)
                call.answer()

    def _consider(self, call: Call) -> None:
        if call.opens_log and call.job:
            call.verdict["log"] = self.scene.tracker.log_opened(call.job, call.host.name, call.path)
        for watch, observer in self._observers:
            if watch.matches(call):
                observer(call)
        due = [(each, trigger) for each in self._injections if (trigger := each._is_due(call))]
        if due:
            self.scene.in_background(partial(self._deliver, call, due))
        else:
            self._judge(call)

    def _deliver(self, call: Call, due: list[tuple[Injection, Trigger]]) -> None:
        """Fire or heal, while neither the call nor the job that made it can move on."""
        submitted = submitted_id(call.details.get("stdout", ""))
        cue = Cue(call.host.name, call.job, submitted)
        try:
            with Pause(self.scene.hosts) as pause:
                if call.job:
                    pause.add(call.job)
                    if call.is_done and not call.is_command:
                        # The kernel locks a file during a write, and Slurm writes to the log
                        # before it signals. The pause holds the job from here on.
                        call.answer()
                while due:
                    injection, trigger = due[0]
                    self.scene.journal.note("trigger", repr(trigger), job=call.job, host=cue.host)
                    trigger._prepare(call)
                    due.pop(0)
                    injection._advance(pause, cue)
            # A shell's child gets no SIGTERM. Let go, it would race with the SIGKILL that follows.
            thread = call.details.get("pid")
            if not call.answered and (call.host.name, thread) in pause.condemned:
                call.host.call("await_death", thread=thread, timeout=Deadline(3).seconds)
        finally:
            for injection, _ in due:  # only after an error
                injection._finish_change()
            self._judge(call)

    def _judge(self, call: Call) -> None:
        waits: list[Callable[[], object]] = []
        for injection in self._injections:
            if call.verdict.get("errno") or "returncode" in call.verdict:
                break  # it has failed already, so no later fault meets it
            if wait := injection._intercept(call):
                waits.append(wait)

        def finish() -> None:
            for wait in waits:
                wait()
            if call.is_command:
                call.verdict["ask_again"] = CommandWatch(call.op, after=True) in self._watches()
            call.answer()

        if waits:
            self.scene.in_background(finish)
        else:
            finish()
