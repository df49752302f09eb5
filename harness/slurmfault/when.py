"""Triggers: when a fault fires, or with `until=`, when it heals.

The call that matches is held, and the job that made it is paused, until the fault is in force.
Counting starts when the trigger is armed, and covers all hosts.
"""

import itertools
import time
from collections.abc import Callable
from functools import partial

from slurmfault._base.validate import require_count, require_one_of, require_seconds, require_text
from slurmfault._protocol.paths import COMMANDS
from slurmfault._slurm.job import STATES
from slurmfault._timeline.events import Event, FileCall
from slurmfault._timeline.trigger import Trigger, TriggerOn
from slurmfault._timeline.watches import (
    FILE_OPERATIONS,
    CommandWatch,
    EventT,
    FileWatch,
    StateWatch,
    TimerWatch,
)

__all__ = ["after", "before", "elapsed", "file_op", "job_state", "output", "writing"]


def output(text: str, *, nth: int = 1, path: str | None = None) -> Trigger:
    """Once a job has printed `text` for the Nth time.

    This watches the logs that Slurm opens. Give a glob as `path` to watch other files instead.
    """
    require_text("text", text)
    if path is not None:
        require_text("path", path)

    def occurrences(call: FileCall) -> int:
        return call.held.found.count(text)

    return TriggerOn(
        description=_describe("output", [text], nth=nth, path=path),
        watch=FileWatch(ops=("write",), contains=text, glob=path, log=None if path else True),
        new_counter=_counting(nth, occurrences),
        advice="Inject before you submit, trigger on text that the job prints, and flush it "
        "(python -u).",
    )


def before(command: str, nth: int = 1) -> Trigger:
    """Before the Nth run of one of Slurm's commands."""
    return _command("before", command, nth)


def after(command: str, nth: int = 1) -> Trigger:
    """After the Nth run of one of Slurm's commands, before its caller hears the result.

    After `sbatch`, the triggering job is the one that was submitted.
    """
    return _command("after", command, nth)


def writing(glob: str, nth: int = 1, after_bytes: int = 0) -> Trigger:
    """Part-way through the Nth save of a file that matches `glob`.

    A save is all the writes between one open and its close. Exactly `after_bytes` bytes of it
    are on the shared filesystem when the fault fires.
    """
    require_text("glob", glob)
    require_count("nth", nth)
    require_count("after_bytes", after_bytes, least=0)
    return TriggerOn(
        description=_describe("writing", [glob], nth=nth, after_bytes=after_bytes),
        watch=FileWatch(ops=("write",), glob=glob),
        new_counter=partial(_SaveCounter, nth, after_bytes),
        advice="Check the glob, that the job saves that often, and that the file grows past "
        "after_bytes.",
        prepare=lambda call: call.store_prefix(call.prefix),
    )


def file_op(op: str, glob: str, *, nth: int = 1) -> Trigger:
    """Before the Nth operation `op`, named as for `FileError`, on a file that matches `glob`."""
    require_one_of("op", op, FILE_OPERATIONS)
    require_text("glob", glob)
    return TriggerOn(
        description=_describe("file_op", [op, glob], nth=nth),
        watch=FileWatch(ops=(op,), glob=glob),
        new_counter=_counting(nth),
        advice="Check the glob, and that the file is on the shared filesystem.",
    )


def job_state(state: str) -> Trigger:
    """When a job of this test enters `state`, such as "RUNNING" or "PREEMPTED".

    The state of an attempt that is requeued counts too. That job is the triggering one.
    """
    require_one_of("state", state, sorted({*STATES, "REQUEUED"}))
    return TriggerOn(
        description=_describe("job_state", [state]),
        watch=StateWatch(state),
        new_counter=_counting(1),
        advice=f"Inject before the job becomes {state}: one that is in that state does not count.",
    )


def elapsed(seconds: float) -> Trigger:
    """Once that many real seconds have passed since `inject`, or as `until`, since the fault."""
    require_seconds("seconds", seconds)

    def new_counter() -> Callable[[Event], bool]:
        due = time.monotonic() + seconds
        return lambda event: time.monotonic() >= due

    return TriggerOn(
        description=_describe("elapsed", [seconds]),
        watch=TimerWatch(seconds),
        new_counter=new_counter,
        advice="The test ended sooner than that.",
    )


def _command(phase: str, command: str, nth: int) -> Trigger:
    require_one_of("command", command, COMMANDS)
    # sbatch's answer names the job, and the caller must not act on it before the fault is in force.
    return TriggerOn(
        description=_describe(phase, [command], nth=nth),
        watch=CommandWatch(command, after=phase == "after", captures=command == "sbatch"),
        new_counter=_counting(nth),
        advice=f"Inject before the program starts, and check that it runs {command} that often.",
    )


def _describe(name: str, arguments: list[object], **options: object) -> str:
    defaults = {"nth": 1, "after_bytes": 0, "path": None}
    shown = (f"{key}={value!r}" for key, value in options.items() if value != defaults[key])
    return f"when.{name}({', '.join(itertools.chain(map(repr, arguments), shown))})"


def _counting(
    nth: int, weight: Callable[[EventT], int] = lambda event: 1
) -> Callable[[], Callable[[EventT], bool]]:
    require_count("nth", nth)

    def new_counter() -> Callable[[EventT], bool]:
        seen = 0

        def count(event: EventT) -> bool:
            nonlocal seen
            seen += weight(event)
            return seen >= nth

        return count

    return new_counter


class _SaveCounter:
    def __init__(self, nth: int, after_bytes: int) -> None:
        self._nth = nth
        self._left = after_bytes
        self._saves: dict[tuple[str, int | None], int] = {}

    def __call__(self, call: FileCall) -> bool:
        save = (call.host.name, call.held.handle)
        if self._saves.setdefault(save, len(self._saves) + 1) != self._nth:
            return False
        if call.held.size <= self._left:
            self._left -= call.held.size
            return False
        call.prefix = self._left
        return True
