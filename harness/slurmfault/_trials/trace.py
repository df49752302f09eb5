"""What a run's jobs did to the shared filesystem, and the saves that this adds up to."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from slurmfault._timeline.events import FileCall
from slurmfault._timeline.timeline import Timeline
from slurmfault._timeline.watches import LOG_OPENS, FileWatch

#: Operations that the filesystem does not have: Slurm opens a log, a job opens a file only to
#: read it, and a job prints whole lines.
START, LOAD, PRINT = "start", "load", "print"

_OPS = ("open", "write", "close", "fsync", "rename", "unlink", "truncate", "link", "symlink")
_MOST_EVENTS = 1_000_000
_SHORTEST_PAUSE = 0.04


@dataclass(frozen=True, slots=True)
class Event:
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

    @property
    def is_work(self) -> bool:
        return self.op not in (START, LOAD)

    @property
    def weight(self) -> int:
        """srun joins and splits its tasks' writes, so output is counted in lines."""
        return self.size if self.op == PRINT else 1


class Recorder:
    def __init__(self, timeline: Timeline) -> None:
        self.events: list[Event] = []
        self._session = timeline.session
        self._attempts: dict[int, int] = {}
        self._latest: FileCall | None = None
        timeline.observe(LOG_OPENS, self._log_opened)
        timeline.observe(FileWatch(ops=_OPS, log=False), self._file_used)
        timeline.observe(FileWatch(ops=("write",), log=True, contains="\n"), self._printed)

    def event_of(self, call: FileCall) -> Event | None:
        """For a trigger: the event that was made of the call that it is being shown."""
        return self.events[-1] if call is self._latest else None

    def _log_opened(self, call: FileCall) -> None:
        if call.job and call.opens_log:
            # A dying attempt still writes after Slurm has logged its end, so only this moves on.
            self._attempts[call.job] = self._session.tracker.attempts_ended(call.job)
            self._add(call, START, 0)

    def _file_used(self, call: FileCall) -> None:
        only_reads = call.held.op == "open" and not call.held.writing
        self._add(call, LOAD if only_reads else call.held.op, call.held.size)

    def _printed(self, call: FileCall) -> None:
        self._add(call, PRINT, call.held.found.count("\n"))

    def _add(self, call: FileCall, op: str, size: int) -> None:
        if not call.job or "/__pycache__/" in call.held.path or len(self.events) >= _MOST_EVENTS:
            return
        held, self._latest = call.held, call
        self.events.append(
            Event(
                seconds=self._session.journal.now(),
                job=call.job,
                attempt=self._attempts.get(
                    call.job, self._session.tracker.attempts_ended(call.job)
                ),
                op=op,
                path=call.held.path,
                target=held.target,
                handle=None if held.handle is None else (call.host.name, held.handle),
                offset=held.offset,
                size=size,
            )
        )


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
    """What ckpt_1.pkl and ckpt_2.pkl have in common."""
    return re.sub(r"\d+", "#", path)


def saves_in(events: Iterable[Event]) -> list[Save]:
    """Those that wrote something, in the order of their opening."""
    saves: list[Save] = []
    by_handle: dict[tuple[str, int] | None, Save] = {}
    in_place: dict[str, Save] = {}
    moves: list[tuple[Save, Event]] = []
    for event in events:
        if event.op == "open":
            saves.append(Save(event.path, event.path))
            by_handle[event.handle] = in_place[event.path] = saves[-1]
        if event.op == "rename":
            inside = (path for path in in_place if path.startswith(f"{event.path}/"))
            moved = [event.path] if event.path in in_place else list(inside)
            moves += [(in_place.pop(path), event) for path in moved]
        elif event.is_work and event.handle in by_handle and event.op != PRINT:
            by_handle[event.handle].events.append(event)
    for save, rename in moves:
        # If that name is there at the end, the rename made a backup, and is no part of the save.
        if save.written not in in_place:
            save.path = rename.target + save.written.removeprefix(rename.path)
            save.events.append(rename)
    return [save for save in saves if save.size]


def flushes_in(save: Save, run_seconds: float) -> list[list[Event]]:
    """The writes of a file that stays open, in the rounds in which they came.

    A round ends with an fsync, or else with a pause, since HDF5 flushes without one.
    """
    writes = save.writes
    if writes[-1].seconds - writes[0].seconds < run_seconds / 5:
        return [writes]
    has_syncs = sum(event.op == "fsync" for event in save.events) > 1
    gaps = sorted(b.seconds - a.seconds for a, b in itertools.pairwise(writes))
    pause = max(_SHORTEST_PAUSE, min(gaps[-2:], default=0) / 4)
    rounds: list[list[Event]] = [[]]
    for event in save.events:
        is_late = bool(rounds[-1]) and event.seconds - rounds[-1][-1].seconds >= pause
        if event.op == "fsync" if has_syncs else event.op == "write" and is_late:
            rounds.append([])
        if event.op == "write":
            rounds[-1].append(event)
    return list(filter(None, rounds))


def overwrites(save: Save) -> bool:
    """Whether it goes back to change what it has written, as to a header."""
    return any(b.offset < a.offset + a.size for a, b in itertools.pairwise(save.writes))


def is_named_like_a_log(save: Save) -> bool:
    return bool(re.search(r"(log|status|heartbeat|metrics|lock)[^/]*$", save.path, re.I))


def by_family(saves: Iterable[Save]) -> dict[str, list[Save]]:
    families = defaultdict(list)
    for save in saves:
        families[save.family].append(save)
    return dict(families)


def is_named_like_a_checkpoint(save: Save) -> bool:
    return bool(re.search("ckpt|chk|checkpoint|state|restart|snapshot", save.path, re.I))


def checkpoints(saves: Sequence[Save]) -> list[Save]:
    """The repeated saves that look most like a checkpoint, and that a fault would hurt most."""

    def unlikeliness(series: list[Save]) -> tuple[bool, ...]:
        is_renamed = series[0].path != series[0].written
        return (
            is_named_like_a_log(series[0]),
            any(save.writes[0].offset for save in series),
            is_renamed,
            not is_renamed and not is_named_like_a_checkpoint(series[0]),
        )

    repeated = [series for series in by_family(saves).values() if len(series) > 1]
    return min(repeated, key=unlikeliness, default=[])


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
    if len({re.sub(r"\d+", "*", name) for name in names}) == 1:
        return re.sub(r"\d+", "*", names[0])
    head, tail = "".join(shared(iter)), "".join(reversed(shared(reversed)))
    return f"{head}*{tail}" if len(head + tail) <= min(map(len, names)) else f"{head}*"
