"""The distinct states in which the loss of a node can leave a series of operations, on NFS.

The client sends each change of a name or a size to the server before the call returns, so those
keep their order. It holds written data back until the file is closed, synced or renamed, but may
send it sooner, in whole pages. So what waits is lost, stored, or stored up to a page's end.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from slurmfault._timeline.watches import COMMIT
from slurmfault._trials.trace import Event

PAGE = 4096
EMPTY, PART, WHOLE, GONE, MADE, MOVED = "empty", "part", "whole", "gone", "made", "moved"

# Of the writes that go back and forth in a file before one commit, and of its commits.
_MOST_PREFIXES, _MOST_COMMITS = 6, 4
_COMMITS = ("close", "fsync", COMMIT)


class Condition(NamedTuple):
    word: str
    stage: tuple[int, ...] = ()
    """Tells apart the conditions of one word that differ in more than their amount."""


class State(NamedTuple):
    files: Mapping[str, Condition]
    """Those that have changed."""
    held: int
    """The index of the operation at which the node is lost."""
    is_after: bool = False
    """Whether that operation is carried out."""
    prefix: int = 0
    """The bytes of that operation that are stored, if it is a write."""
    lost: Sequence[str] = ()
    """The files whose latest data is lost. Without any, all that waits is stored."""


class _Disk:
    def __init__(self, written: Collection[str]) -> None:
        self.stored: dict[str, Condition] = {}
        self.waiting: dict[str, Condition] = {}
        self._commits: dict[object, int] = defaultdict(int)
        self._written = written
        self._made: set[str] = set()

    def apply(self, event: Event, progress: Condition, is_new: bool) -> None:
        path, stored = event.path, self.stored
        if event.op == "write":
            self.waiting[path] = progress._replace(stage=(*progress.stage, self._stage(event)))
        elif event.op in _COMMITS and path in self.waiting:
            stored[path] = self.waiting.pop(path)
            self._commits[event.handle] += 1
        elif event.op == "fsync" and event.handle and path not in self._written:
            # A sync without a write is all that shows of a mapping.
            stored[path] = Condition(WHOLE, (self._stage(event),))
            self._commits[event.handle] += 1
        elif (event.op == "open" and event.empties) or event.op == "truncate":
            self.waiting.pop(path, None)
            stored[path] = Condition(PART) if event.size else Condition(EMPTY)
            self._made.update([path] * is_new)
        elif event.op in ("mkdir", "link", "symlink"):
            stored[event.target if event.op == "link" else path] = Condition(MADE)
            self._made.add(event.target if event.op == "link" else path)
        elif event.op in ("unlink", "rmdir"):
            self._remove(path)
        elif event.op == "rename":
            self._rename(path, event.target)

    def _stage(self, event: Event) -> int:
        return min(self._commits[event.handle] + 1, _MOST_COMMITS)

    def _rename(self, path: str, target: str) -> None:
        is_a_folder = self.stored.get(path) == Condition(MADE)
        inside = (
            [name for name in self.stored if name.startswith(f"{path}/")] if is_a_folder else []
        )
        for name in [path, *inside]:
            moved = self.waiting.get(name) or self.stored.get(name) or Condition(MOVED)
            self._remove(name)
            self.stored[target + name.removeprefix(path)] = moved

    def _remove(self, path: str) -> None:
        self.waiting.pop(path, None)
        self.stored[path] = Condition(GONE)
        if path in self._made:
            del self.stored[path]


def states_of(events: Sequence[Event], kind_of: Callable[[str], str]) -> list[State]:
    """In order, from the state before the first operation to those after the last.

    Two states are the same if they differ only in how many files of one kind are in a condition,
    or in how much of a file is written.
    """
    last_change = {kind_of(e.path): i for i, e in enumerate(events) if e.op in ("write", "open")}
    last_change |= {kind_of(e.target): i for i, e in enumerate(events) if e.target}
    found: dict[object, State] = {}
    for state in _all_states(events):
        done = state.held + state.is_after
        unsent = set(map(kind_of, state.lost))
        key = frozenset(
            (kind, condition, kind not in unsent and last_change.get(kind, -1) < done)
            for kind, condition in zip(map(kind_of, state.files), state.files.values(), strict=True)
        )
        found.setdefault(key, state)
    return list(found.values())


def _all_states(events: Sequence[Event]) -> Iterator[State]:
    disk, progress = _Disk({e.path for e in events if e.op == "write"}), _progress(events)
    last_use = {event.path: event.op for event in events}
    for index, event in enumerate(events):
        if event.op != COMMIT:
            yield State(dict(disk.stored), index, lost=[*disk.waiting])
            if disk.waiting:
                yield State(disk.stored | disk.waiting, index)
        end = (event.offset + event.size // 2) // PAGE * PAGE
        end += PAGE * (end <= event.offset)
        if event.op == "write" and end < event.offset + event.size:
            torn = {event.path: Condition(PART, (0, 1))}  # as after the first of several writes
            files = disk.stored | disk.waiting | torn
            yield State(files, index, prefix=end - event.offset)
        is_a_draft = last_use[event.path] in ("rename", "unlink")
        disk.apply(event, progress.get(index, Condition(WHOLE)), is_a_draft)
    for index in [i for i, event in enumerate(events) if event.op != COMMIT][-1:]:
        yield State(disk.stored, index, is_after=True, lost=[*disk.waiting])
        yield State(disk.stored | disk.waiting, index, is_after=True)


def _progress(events: Sequence[Event]) -> dict[int, Condition]:
    """By the index of each write that is not the last before a commit, what it leaves."""
    found, bursts, open_bursts = {}, [], dict[str, list[int]]()
    for index, event in enumerate(events):
        if event.op == "write":
            if event.path not in open_bursts:
                bursts.append(open_bursts.setdefault(event.path, []))
            open_bursts[event.path].append(index)
        elif event.op != "open":
            open_bursts.pop(event.path, None)
    for burst in bursts:
        writes = [events[index] for index in burst]
        only_grows = all(b.offset == a.offset + a.size for a, b in itertools.pairwise(writes))
        for done, index in enumerate(burst[:-1], 1):
            share = 0 if only_grows else 1 + done * _MOST_PREFIXES // len(burst)
            found[index] = Condition(PART, (share,))
    return found
