"""Triggers: when a fault fires, or with `until=`, when it heals.

The call that matches is held, and the job that made it is paused, until the fault is in force.
Counting starts when the trigger is armed, and covers all hosts.
"""

import itertools
from collections.abc import Callable
from functools import partial

from slurmfault._base.validate import require_count, require_one_of, require_text
from slurmfault._timeline.calls import COMMANDS, FILE_OPERATIONS, Call, CommandWatch, FileWatch
from slurmfault._timeline.trigger import Counter, Trigger

__all__ = ["after", "before", "file_op", "output", "writing"]


def output(text: str, *, nth: int = 1, path: str | None = None) -> Trigger:
    """Once a job has printed `text` for the Nth time.

    This watches the logs that Slurm opens. Give a glob as `path` to watch other files instead.
    """
    require_text("text", text)
    if path is not None:
        require_text("path", path)
    return Trigger(
        _describe("output", [text], nth=nth, path=path),
        FileWatch(ops=("write",), contains=text, glob=path, log=None if path else True),
        _counting(nth, lambda call: int(call.details["found"].count(text))),
        "Inject before you submit, trigger on text that the job prints, and flush it (python -u).",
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
    return Trigger(
        _describe("writing", [glob], nth=nth, after_bytes=after_bytes),
        FileWatch(ops=("write",), glob=glob),
        partial(_SaveCounter, nth, after_bytes),
        "Check the glob, that the job saves that often, and that the file grows past after_bytes.",
        _write_prefix,
    )


def file_op(op: str, glob: str, *, nth: int = 1) -> Trigger:
    """Before the Nth operation `op`, named as for `FileError`, on a file that matches `glob`."""
    require_one_of("op", op, FILE_OPERATIONS)
    require_text("glob", glob)
    return Trigger(
        _describe("file_op", [op, glob], nth=nth),
        FileWatch(ops=(op,), glob=glob),
        _counting(nth),
        "Check the glob, and that the file is on the shared filesystem.",
    )


def _command(phase: str, command: str, nth: int) -> Trigger:
    require_one_of("command", command, COMMANDS)
    return Trigger(
        _describe(phase, [command], nth=nth),
        CommandWatch(command, after=phase == "after"),
        _counting(nth),
        f"Inject before the program starts, and check that it runs {command} that often.",
    )


def _describe(name: str, arguments: list[str], **options: object) -> str:
    defaults = {"nth": 1, "after_bytes": 0, "path": None}
    shown = (f"{key}={value!r}" for key, value in options.items() if value != defaults[key])
    return f"when.{name}({', '.join(itertools.chain(map(repr, arguments), shown))})"


def _counting(nth: int, weight: Callable[[Call], int] = lambda call: 1) -> Callable[[], Counter]:
    require_count("nth", nth)

    def new_counter() -> Counter:
        seen = 0

        def count(call: Call) -> bool:
            nonlocal seen
            seen += weight(call)
            return seen >= nth

        return count

    return new_counter


class _SaveCounter:
    def __init__(self, nth: int, after_bytes: int) -> None:
        self._nth = nth
        self._left = after_bytes
        self._saves: dict[tuple[str, int], int] = {}

    def __call__(self, call: Call) -> bool:
        save = (call.host.name, call.details["handle"])
        if self._saves.setdefault(save, len(self._saves) + 1) != self._nth:
            return False
        if call.details["size"] <= self._left:
            self._left -= call.details["size"]
            return False
        call.details["prefix"] = self._left
        return True


def _write_prefix(call: Call) -> None:
    request = {"do": "prefix", "call": call.details["call"], "bytes": call.details["prefix"]}
    call.host.call("filesystem", request=request)
