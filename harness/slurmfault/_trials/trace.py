"""What a run's jobs did to the shared filesystem, and the saves that this adds up to."""

import bisect
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from slurmfault._timeline.watches import COMMIT

#: Operations that the filesystem does not have: Slurm opens a log, a job opens a file only to
#: read it, and a job prints whole lines.
START, LOAD, PRINT = "start", "load", "print"

#: The job of an event that a client caused itself.
CLIENT = 0

_SHORTEST_PAUSE = 0.04
_VARYING = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|\d+")


class Event(NamedTuple):
    seconds: float
    job: int
    attempt: int
    op: str
    path: str
    target: str = ""
    handle: tuple[str, int] | None = None
    offset: int = 0
    size: int = 0
    """Bytes written, or lines printed."""
    reads: bool = False
    """Of an open: whether the job can read what the file held, also through a mapping."""
    empties: bool = False
    """Of an open: whether it makes the file, or cuts it to nothing."""
    text: str = ""
    """What a short write of text held."""
    program: str = ""
    effort: float = 0
    """The seconds that the job had spent computing or asleep."""

    @property
    def is_work(self) -> bool:
        return self.op not in (START, LOAD, COMMIT)

    @property
    def weight(self) -> int:
        """srun joins and splits its tasks' writes, so output is counted in lines."""
        return self.size if self.op == PRINT else 1


class Spent(NamedTuple):
    """A job's seconds since the last such record, as `_protocol.events.Effort` has them."""

    seconds: float
    job: int
    attempt: int
    computing: float
    asleep: float
    elapsed: float


@dataclass(eq=False)
class Save:
    """One file's opening and writes, up to its closing and any renaming into place."""

    written: str
    path: str
    """Where it ends up."""
    events: list[Event] = field(default_factory=list)

    @cached_property
    def writes(self) -> list[Event]:
        return [event for event in self.events if event.op == "write"]

    @property
    def size(self) -> int:
        return sum(write.size for write in self.writes)

    @property
    def family(self) -> str:
        return family(self.path)


def family(path: str) -> str:
    """What ckpt_1.pkl and ckpt_2.pkl have in common, or two names that hold a UUID."""
    return _VARYING.sub("#", path)


def saves_in(events: Iterable[Event], *, mapped: bool = False) -> list[Save]:
    """Those that wrote something, in the order of their opening.

    With `mapped`, also those that only synced a file, which is all that shows of a mapping.
    """
    saves: list[Save] = []
    by_handle: dict[tuple[str, int] | None, Save] = {}
    in_place: dict[str, Save] = {}
    opened: dict[str, list[float]] = defaultdict(list)
    moves: list[tuple[Save, Event]] = []
    for event in events:
        if event.op == "open":
            saves.append(Save(event.path, event.path))
            by_handle[event.handle] = in_place[event.path] = saves[-1]
            opened[event.path].append(event.seconds)
        if event.op == "rename":
            inside = (path for path in in_place if path.startswith(f"{event.path}/"))
            moved = [event.path] if event.path in in_place else list(inside)
            moves += [(in_place.pop(path), event) for path in moved]
        elif event.is_work and event.handle in by_handle and event.op != PRINT:
            by_handle[event.handle].events.append(event)

    def comes_before_a_pause(save: Save, rename: Event) -> bool:
        times = opened[save.written]
        pause = times[min(bisect.bisect(times, rename.seconds), len(times) - 1)] - rename.seconds
        return pause > max(rename.seconds - save.events[-1].seconds, _SHORTEST_PAUSE)

    # If a name is there at the end, its renames made backups, and are no part of a save.
    # But a draft that a fault cut short is there too. Its renames come before the pauses.
    drafts = {save.written for save, rename in moves if comes_before_a_pause(save, rename)}
    for save, rename in moves:
        if save.written not in in_place or save.written in drafts:
            save.path = rename.target + save.written.removeprefix(rename.path)
            save.events.append(rename)
    return [s for s in saves if s.size or (mapped and any(e.op == "fsync" for e in s.events))]


def is_named_like_a_log(save: Save) -> bool:
    return bool(re.search(r"(log|status|heartbeat|metrics|lock)[^/]*$", save.path, re.I))


def by_family(saves: Iterable[Save]) -> dict[str, list[Save]]:
    families = defaultdict(list)
    for save in saves:
        families[save.family].append(save)
    return dict(families)


def is_named_like_a_checkpoint(save: Save) -> bool:
    return bool(re.search("ckp|chk|cpt|checkpoint|state|restart|snapshot", save.path, re.I))


def common_glob(paths: Iterable[str]) -> str:
    """A glob for all these paths, with * for such as a step number or a temporary name."""
    split = [path.split("/") for path in dict.fromkeys(paths)]
    if len({len(parts) for parts in split}) > 1:
        return "**/" + _common_name([parts[-1] for parts in split])
    return "/".join(map(_common_name, zip(*split, strict=True)))


def _common_name(names: Sequence[str]) -> str:
    def shared(order: Callable[[list[str]], Iterable[str]]) -> list[str]:
        columns = zip(*(order(re.findall(r"tmp|\w+|.", name)) for name in names), strict=False)
        tokens = []
        for column in columns:
            if len(set(column)) > 1:
                break
            tokens.append(column[0])
        return tokens

    names = [re.sub(r"[\[?]", "*", name) for name in names]
    if len(set(names)) == 1:
        return names[0]
    if len({_VARYING.sub("*", name) for name in names}) == 1:
        return _VARYING.sub("*", names[0])
    head, tail = "".join(shared(iter)), "".join(reversed(shared(reversed)))
    return f"{head}*{tail}" if len(head + tail) <= min(map(len, names)) else f"{head}*"
