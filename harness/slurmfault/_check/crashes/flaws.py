"""Put a state into words, with what in the job's way of saving allows it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmfault._check.crashes.states import EMPTY, GONE, MADE, MOVED, PART, WHOLE, State
from slurmfault._timeline.watches import COMMIT
from slurmfault._trials.paths import shown
from slurmfault._trials.trace import Event

_MOST_NAMED = 4
_WORDS = {
    EMPTY: "is empty",
    PART: "is partly written",
    WHOLE: "is written",
    GONE: "is gone",
    MADE: "is made",
    MOVED: "is an old file under a new name",
}
_RENAME = "Write to a temporary file, and rename it"


class Flaw(NamedTuple):
    advice: str
    needs_atomic_saves: bool = True


class Window:
    """The operations whose states are tried, and those that came before."""

    def __init__(self, past: Sequence[Event], events: Sequence[Event]) -> None:
        self._events, self._before = events, past[-1] if past else None
        self._drafts = _drafts(events)
        ends: dict[str, int] = {}
        for event in past:
            if event.op == "write":
                ends[event.path] = max(ends.get(event.path, 0), event.offset + event.size)
        self._overwritten = {
            e.path for e in events if e.op == "write" and e.offset < ends.get(e.path, 0)
        }
        self._old = {event.target or event.path for event in past}
        self._made = {event.path for event in events if event.empties}

    def described(self, state: State) -> str:
        """The files, and the two operations around the crash."""
        events, done = self._events, state.held + state.is_after
        parts = [f"{shown(path)} {_WORDS[each.word]}" for path, each in state.files.items()]
        more = [f"{len(parts) - _MOST_NAMED} more have changed"] if parts[_MOST_NAMED:] else []
        more += [f"{shown(path)} lacks what was not synced" for path in self._lost(state)[:2]]
        for path in self._to_come(state)[:2] if parts else ():
            more.append(
                f"{shown(path)} is {'as it was' if path in self._old else 'not written yet'}"
            )
        files = ", ".join([*parts[-_MOST_NAMED:], *more]) or "no save is under way"
        if state.prefix:
            write = events[state.held]
            return f"{files}, at {state.prefix} of {write.size} bytes into {_named(write)}"
        last = events[done - 1] if done else self._before
        around = [f"after {_named(last)}"] if last else []
        around += [f"before {_named(event)}" for event in events[done : done + 1]]
        return f"{files}, {' and '.join(around)}"

    def flaw(self, state: State) -> Flaw | None:
        words = {p: each.word for p, each in state.files.items() if p not in self._drafts}
        unfinished = _with(words, EMPTY, PART)
        if names := [path for path in unfinished if path in self._overwritten]:
            return Flaw(
                f"It overwrites {shown(names[0])} in place. {_RENAME} over the last good one."
            )
        if names := [p for p in unfinished if p in self._made] or _with(words, MADE):
            return Flaw(
                f"It makes {shown(names[0])} under its final name, so a restart finds it "
                f"unfinished. {_RENAME} once it is whole."
            )
        if names := _with(words, GONE):
            return Flaw(
                f"It takes {shown(names[0])} away before what follows it is in place. Rename the "
                "new file over the old one, and delete other files only after that."
            )
        if (saved := _with(words, WHOLE)) and (lost := self._lost(state)):
            return Flaw(
                f"It saves {shown(saved[-1])} while its writes to {shown(lost[0])} are still on "
                "the node. Sync or close that file first.",
                needs_atomic_saves=False,
            )
        if saved and (others := self._to_come(state)):
            return Flaw(
                f"It saves {shown(saved[-1])} and then {shown(others[0])}, so a restart can get a "
                "new one with an old one. Put both in one file, or in a folder that is renamed "
                "whole."
            )
        if state.files and not words:
            draft = shown(next(iter(state.files)))
            advice = f"A restart trips over the {draft} that is left. Let it ignore or remove that."
            return Flaw(advice, needs_atomic_saves=False)
        return None

    def _lost(self, state: State) -> list[str]:
        return [path for path in state.lost if path not in state.files]

    def _to_come(self, state: State) -> list[str]:
        rest = self._events[state.held + state.is_after :]
        paths = dict.fromkeys(e.target or e.path for e in rest if e.op in ("write", "rename"))
        return [path for path in paths if path not in state.files and path not in self._drafts]


def _drafts(events: Sequence[Event]) -> set[str]:
    """The names that are first made, and then renamed or removed, with all that is inside them."""
    first = {path: e for e in reversed(events) for path in (e.path, e.target)}
    last = {path: e for e in events for path in (e.path, e.target)}
    names = {
        path
        for path, end in last.items()
        if end.op in ("rename", "unlink", "rmdir") and end.path == path
        if first[path].empties or first[path].op == "mkdir"
    }
    folders = tuple(f"{path}/" for path in names if first[path].op == "mkdir")
    return names | {path for path in last if path.startswith(folders)}


def _with(words: Mapping[str, str], *wanted: str) -> list[str]:
    return [path for path, word in words.items() if word in wanted]


def _named(event: Event) -> str:
    if event.op == "rename":
        return f"the rename of {shown(event.path)} to {shown(event.target)}"
    op = {"write": "write to", COMMIT: "close of"}.get(event.op, f"{event.op} of")
    return f"the {op} {shown(event.path)}"
