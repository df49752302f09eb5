"""What an agent reports without being asked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from slurmfault._protocol.wire import Message


@dataclass
class Completions(Message):
    """The next bytes of slurmctld's completion log."""

    data: bytes


@dataclass
class KilledForMemory(Message):
    """The agent has killed a process, because its host was past `Prepare.unenforced_memory`."""

    program: str
    size: int


@dataclass
class Effort(Message):
    """The seconds that a job has spent on this host since the last such message."""

    job: int
    computing: float
    """Processor time, scaled to a core of a usual speed."""
    asleep: float
    """In which all its threads slept of their own accord."""
    elapsed: float
    only_waits: bool = False
    """Whether it has only an srun here, which waits for Slurm or for tasks on other hosts."""


@dataclass
class HeldCall(Message):
    """A watched call, which waits for the harness's answer."""

    number: int
    op: str
    is_done: bool
    """Whether the operation has happened, and only its return is held."""
    job: int | None
    """The plain id of the job that made the call."""


@dataclass
class HeldFileCall(HeldCall):
    path: str
    thread: int = 0
    program: str = ""
    is_log: bool = False
    writing: bool = False
    """Of an open: whether it asks to write."""
    reading: bool = False
    """Of an open: whether it can read what the file held."""
    creating: bool = False
    truncating: bool = False
    target: str = ""
    """The second path of a rename or a link."""
    handle: int | None = None
    offset: int = 0
    size: int = 0
    growth: int = 0
    """How much longer a write or a truncate makes the file."""
    files: int = 0
    """How many an operation has freed."""
    found: Sequence[str] = ()
    """Each watched text that a write has completed."""
    text: str = ""
    """What a short write of text holds, if a pattern `quotes`."""
    lines: Sequence[str] = ()
    """Those that a write has completed, from the first that a pattern's `line` matches."""
    at: float = 0
    """By the monotonic clock, which all hosts share."""


_DETAILS = {"writing", "reading", "creating", "truncating", "target", "handle", "offset", "size"}
_DETAILS |= {"growth", "files", "found", "text", "lines"}


def file_details(reported: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `HeldFileCall` that only some operations have."""
    return {k: value for k, value in reported.items() if k in _DETAILS and value is not None}


@dataclass
class NotedCalls(Message):
    """Calls that a pattern only `notes`, as rows, since a job can make thousands in a second."""

    sent: float
    rows: Sequence[Sequence[Any]]

    def calls(self) -> Iterator[HeldFileCall]:
        """Their number is 0, as nobody waits for an answer."""
        for at, job, program, op, path, is_done, is_log, details in self.rows:
            more = file_details(details)
            yield HeldFileCall(0, op, is_done, job, path, 0, program, is_log, at=at, **more)


@dataclass
class HeldCommand(HeldCall):
    stdout: str = ""
    """What it printed, once it is done, if that was captured."""
    pid: int = 0
    arguments: Sequence[str] = ()
    """Given before it runs."""
    returncode: int = 0
    printed: str = ""
    """The start of both its streams, once it is done, if those were copied."""
