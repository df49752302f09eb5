"""Which calls the harness wants to hear of."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from . import callers, wire
from .inodes import Node

OPS = frozenset(
    {"open", "read", "write", "close", "fsync", "stat", "truncate", "utime", "chmod", "lock"}
    | {"rename", "unlink", "mkdir", "rmdir", "listdir", "link", "symlink"}
)
FREE = "free"  # what a call does besides, when it gives space back
COMMIT = "commit"  # a close that is part of an exit or an execve, which is never held
_KEYS = {"ops": list, "path": str, "callers": list, "writing": bool, "log": bool, "contains": str}
_KEYS |= {"quotes": bool, "notes": bool, "line": str}
_LONGEST_LINE = 4096


class Call:
    """A job's system call, described for watches and events."""

    def __init__(
        self, request: wire.Request, op: str, path: str, node: Node | None, details: dict[str, Any]
    ) -> None:
        self.request = request
        self.op = op
        self.path = path
        self.log = node.log.latest.path if node and node.log else None
        self.details = details  # the event's fields that only some operations have
        self.is_held = False  # or else it is only noted
        self.is_retried: Callable[[int], bool] = lambda number: False
        self.on_failure: Callable[[], None] | None = None
        self.on_log: Callable[[str], None] | None = None
        self.on_prefix: Callable[[int], None] | None = None

    @cached_property
    def command(self) -> str:
        return callers.command(self.request.pid)

    @cached_property
    def system_call(self) -> callers.SystemCall:
        return callers.SystemCall(self.request.pid)


class Watch:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        settings = {key: value for key, value in settings.items() if value is not None}
        for key, value in settings.items():
            if key not in _KEYS:
                raise ValueError(f"a watch has no key {key!r}; it has {', '.join(_KEYS)}")
            if not isinstance(value, _KEYS[key]):
                raise ValueError(f"a watch's {key} must be a {_KEYS[key].__name__}, not {value!r}")
        self.ops = frozenset(settings.get("ops", OPS))
        if unknown := self.ops - OPS - {FREE, COMMIT}:
            raise ValueError(f"unknown ops {sorted(unknown)}; choose from {sorted(OPS)}")
        if settings.get("contains") == "":
            raise ValueError("a watch's contains must not be empty")
        try:
            self._path = re.compile(settings.get("path", ".*"), re.DOTALL)
            self.line = re.compile(settings["line"]) if "line" in settings else None
        except re.error as failure:
            raise ValueError(
                f"a watch's path or line is not a regular expression: {failure}"
            ) from None
        self._is_anywhere = "path" not in settings
        self._callers = settings.get("callers")
        self._writing = settings.get("writing")
        self.log = settings.get("log")
        self.quotes = bool(settings.get("quotes"))
        self.notes = bool(settings.get("notes"))
        self.text = os.fsencode(settings.get("contains", ""))
        if self._writing is not None:
            self.ops &= {"open"}
        if self.text or self.line:
            self.ops &= {"write"}
        self.counts_lines = self.notes and self.text == b"\n" and self._is_anywhere
        # Asking /proc about each miss would slow down every create, so watches for writers do not.
        self.sees_misses = bool(self.ops & {"stat", "open"}) and not self._writing

    def covers(self, path: str) -> bool:
        return self._is_anywhere or self._path.fullmatch(path) is not None

    def matches(self, call: Call) -> bool:
        target = call.details.get("target")
        return (
            call.op in self.ops
            and self.log in (None, call.log is not None)
            and self._writing in (None, call.details.get("writing"))
            and (self.covers(call.path) or (target is not None and self.covers(target)))
            and (self._callers is None or call.command in self._callers)
        )


class Watches:
    """A set of watches, arranged so that an unwatched call costs one look-up in `ops`."""

    def __init__(
        self, settings: Iterable[Mapping[str, Any]] = (), passes: int | None = None
    ) -> None:
        """With `passes`, the calls that would be noted are held once that many have been."""
        watches = [Watch(each) for each in settings]
        self.passes = passes
        self.notes = any(watch.notes for watch in watches)
        self._before = [watch for watch in watches if not (watch.text or watch.line)]
        self.for_text = [watch for watch in watches if watch.text or watch.line]
        self.quotes = any(watch.quotes for watch in watches)
        for_logs = [each for each in watches if "write" in each.ops and each.log is not False]
        self.only_count_lines = [each.counts_lines for each in for_logs] == [True]  # of logs
        self.ops = frozenset(op for watch in self._before for op in watch.ops)
        self.past_caches = [watch for watch in self._before if watch.ops & {"stat", "read"}]

    def see_writes_to(self, path: str) -> bool:
        return any("write" in watch.ops and watch.covers(path) for watch in self._before)

    def see_misses_of(self, path: str) -> bool:
        return any(watch.sees_misses and watch.covers(path) for watch in self._before)

    def match(self, call: Call) -> bool:
        is_matched = False
        for watch in self._before:
            if watch.matches(call):
                is_matched = True
                call.is_held |= not watch.notes
        return is_matched

    def find(self, call: Call, node: Node, data: wire.Data) -> bool:
        """Tell whether a write completes a watched text or line, and add those to its details."""
        watches = [watch for watch in self.for_text if watch.matches(call)]
        texts = {watch.text for watch in watches if watch.text}
        found = call.details["found"] = _find_texts(texts, node, data)
        call.is_held = any(os.fsdecode(each.text) in found for each in watches if not each.notes)
        if patterns := [watch.line for watch in watches if watch.line]:
            _find_line(patterns, call, node, bytes(data))
        return bool(found) or call.is_held


def _find_texts(texts: set[bytes], node: Node, data: wire.Data) -> list[str]:
    """Return each occurrence, in order."""
    if not texts:
        node.tail = b""
        return []
    window = node.tail + data
    found = []
    for text in texts:
        position = max(0, len(node.tail) - len(text) + 1)
        while (position := window.find(text, position)) >= 0:
            position += len(text)
            found.append((position, text))
    node.tail = window[-max(map(len, texts)) :]
    return [os.fsdecode(text) for _, text in sorted(found)]


def _find_line(patterns: list[re.Pattern[str]], call: Call, node: Node, data: bytes) -> None:
    """A job's output is in Slurm's logs, and in the text files that it adds to."""
    if b"\0" in data:
        return
    is_added = bool(call.log or call.details["offset"])
    *lines, rest = re.split(rb"\r\n|[\r\n]", node.unended + data if is_added else data)
    node.unended = rest[-_LONGEST_LINE:]
    texts = [line.decode(errors="replace") for line in lines if is_added]
    for index, text in enumerate(texts):
        if any(pattern.search(text) for pattern in patterns):
            call.details["lines"], call.is_held = texts[index:], True
            return
