"""The paths whose cached view on this host does not expire, and what that has hidden."""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Iterable
from typing import NamedTuple

from . import callers, wire
from .inodes import Inodes, Node, Place, status_at


class _View(NamedTuple):
    since: float
    hidden: set[str]  # the paths of which a caller has got an outdated answer


class StaleViews:
    def __init__(self, inodes: Inodes) -> None:
        self._inodes = inodes
        self._views: dict[re.Pattern[str], _View] = {}

    @property
    def is_set(self) -> bool:
        return bool(self._views)

    def set(self, patterns: Iterable[str]) -> None:
        compiled = (re.compile(pattern, re.DOTALL) for pattern in patterns)
        self._views = {p: self._views.get(p, _View(time.monotonic(), set())) for p in compiled}

    def count_hidden(self, pattern: str) -> int:
        return sum(len(view.hidden) for p, view in self._views.items() if p.pattern == pattern)

    def keeps(self, subject: Node | Place, expires: float) -> bool:
        """Tell whether what was cached of it, until `expires`, is still to be believed."""
        return bool(self._views and self._keeping(self._inodes.path(subject), expires))

    def listed(self, directory: Node) -> list[Node]:
        """Return the nodes whose kept attributes a listing renews, as READDIRPLUS does."""
        named = self._inodes.named.items() if self._views else ()
        return [n for (parent, _), n in named if parent is directory and self.keeps(n, n.expires)]

    def note_missing(self, request: wire.Request, place: Place, expires: float) -> None:
        """The caller is told that a name is missing, as it was."""
        path = self._inodes.path(place)
        if status_at(self._inodes.directory(place[0]), place[1]) is None:
            return
        call = callers.SystemCall(request.pid)
        if not (call.name in callers.OPENS and call.open_flags() & os.O_CREAT):
            self._note_hidden(path, expires)

    def note_attributes(self, request: wire.Request, node: Node) -> None:
        """The caller is given the attributes that were cached."""
        # A folder's are asked for on the way to any file, and tell nothing about that file.
        if node.kind == stat.S_IFDIR or not self.keeps(node, node.expires):
            return
        # An open asks too, but then sees the file afresh.
        if self._is_outdated(node) and callers.SystemCall(request.pid).name not in callers.OPENS:
            self._note_hidden(self._inodes.path(node), node.expires)

    def _is_outdated(self, node: Node) -> bool:
        try:
            status = self._inodes.status(node)
        except OSError:
            return True
        return (status.st_size, status.st_ctime_ns) != node.version

    def _keeping(self, path: str, expires: float) -> list[_View]:
        return [v for p, v in self._views.items() if expires > v.since and p.fullmatch(path)]

    def _note_hidden(self, path: str, expires: float) -> None:
        for view in self._keeping(path, expires):
            view.hidden.add(path)
