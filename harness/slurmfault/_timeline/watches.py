"""The patterns that select events. Hosts hold the calls that a watch selects."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from slurmfault._base.errors import UsageError
from slurmfault._protocol.requests import FilePattern
from slurmfault._timeline.events import (
    LOG_OPENERS,
    CommandCall,
    EffortEvent,
    Event,
    FileCall,
    StateEvent,
    TimerEvent,
)

EventT = TypeVar("EventT", bound=Event)

FILE_OPERATIONS = (
    "open",
    "read",
    "write",
    "close",
    "fsync",
    "stat",
    "rename",
    "unlink",
    "mkdir",
    "rmdir",
    "listdir",
    "truncate",
    "utime",
    "chmod",
    "link",
    "symlink",
    "lock",
)
# No call of its own: another one has just given back `size` bytes, and only its return is held.
FREE = "free"
# A close that is part of an exit or an execve. It can only be noted.
COMMIT = "commit"


@functools.lru_cache(1000)
def glob_pattern(glob: str) -> str:
    """A regular expression for absolute paths. A relative glob matches at any depth."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pattern = "" if glob.startswith("/") else "(?:.*/)?"
    for part in re.findall(r"\*\*/|\*\*|\[!?[^]!][^]]*\]|.", glob.removeprefix("./"), re.DOTALL):
        if part.startswith("[") and len(part) > 1:
            members = re.escape(part[1:-1].removeprefix("!")).replace(r"\-", "-")
            pattern += f"[{'^' if part[1] == '!' else ''}{members}]"
        else:
            pattern += wildcards.get(part) or re.escape(part)
    try:
        re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"{glob!r} is not a valid pattern: {error.msg}. Write a range as [a-z], and a [ as [[]."
        ) from None
    return f"(?s:{pattern})"


def exclusion(globs: Sequence[str]) -> re.Pattern[str]:
    """What `--exclude` means. It is matched against a slash and a path within the folder."""
    if not all(glob.strip("/") for glob in globs):
        raise UsageError("--exclude takes a pattern, such as data or '*.bin'.")
    return re.compile("|".join(glob_pattern(glob.rstrip("/")) for glob in globs))


def glob_matches(glob: str, path: str) -> bool:
    return bool(re.fullmatch(glob_pattern(glob), path))


class Watch(Generic[EventT]):
    def select(self, event: Event) -> EventT | None:
        """The event, if it is one of those watched for."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class FileWatch(Watch[FileCall]):
    ops: Sequence[str] = FILE_OPERATIONS
    glob: str | None = None
    host: str | None = None
    log: bool | None = None
    callers: Sequence[str] = ()
    contains: str | None = None
    quotes: bool = False
    line: str | None = None
    """A regular expression for a line of output."""
    notes: bool = False
    """Whether it is enough to hear of a call soon after it was made."""

    def select(self, event: Event) -> FileCall | None:
        if not isinstance(event, FileCall) or self.host not in (None, event.host.name):
            return None
        held = event.held
        if held.op not in self.ops or held.is_done != bool(self.contains or self.line):
            return None
        if (event.was_only_noted and not self.notes) or (self.line and not held.lines):
            return None
        if self.log not in (None, event.is_log):
            return None
        paths = (held.path, held.target or held.path)
        return event if not self.glob or any(glob_matches(self.glob, p) for p in paths) else None

    def pattern(self) -> FilePattern:
        return FilePattern(
            ops=list(self.ops),
            path=self.glob and glob_pattern(self.glob),
            log=self.log,
            contains=self.contains,
            callers=list(self.callers) or None,
            writing=True if self.callers else None,
            quotes=self.quotes or None,
            notes=self.notes or None,
            line=self.line,
        )


@dataclass(frozen=True)
class NotedWatch(Watch[FileCall | EffortEvent]):
    """Whatever other watches have asked the hosts for."""

    passes: int | None = None
    """Each host holds the calls that it would only note, once it has let that many pass."""
    held: Sequence[FileWatch] = ()
    """Or it holds just these."""

    def select(self, event: Event) -> FileCall | EffortEvent | None:
        return event if isinstance(event, FileCall | EffortEvent) else None


@dataclass(frozen=True)
class CommandWatch(Watch[CommandCall]):
    command: str
    after: bool = False
    captures: bool = False
    """Whether the command's standard output must be held back until it has ended."""
    copies: bool = False
    """Whether its end must come with a copy of what it printed."""

    def select(self, event: Event) -> CommandCall | None:
        if not isinstance(event, CommandCall):
            return None
        return event if (event.held.op, event.held.is_done) == (self.command, self.after) else None


class EffortWatch(Watch[EffortEvent]):
    def select(self, event: Event) -> EffortEvent | None:
        return event if isinstance(event, EffortEvent) else None


@dataclass(frozen=True)
class StateWatch(Watch[StateEvent]):
    state: str

    def select(self, event: Event) -> StateEvent | None:
        if not isinstance(event, StateEvent):
            return None
        return event if event.transition.state == self.state else None


@dataclass(frozen=True)
class TimerWatch(Watch[TimerEvent]):
    seconds: float

    def select(self, event: Event) -> TimerEvent | None:
        return event if isinstance(event, TimerEvent) else None


LOG_OPENS = FileWatch(ops=("open",), callers=LOG_OPENERS)
