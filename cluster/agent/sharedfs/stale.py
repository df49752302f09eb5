"""The paths whose cached view on this host does not expire."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable

from .inodes import Inodes, Node, Place


class StaleViews:
    def __init__(self, inodes: Inodes) -> None:
        self._inodes = inodes
        self._since: dict[re.Pattern[str], float] = {}

    def set(self, patterns: Iterable[str]) -> None:
        compiled = (re.compile(pattern, re.DOTALL) for pattern in patterns)
        self._since = {each: self._since.get(each, time.monotonic()) for each in compiled}

    def keeps(self, subject: Node | Place, expires: float) -> bool:
        """Tell whether what was cached of it, until `expires`, is still to be believed."""
        if not self._since:
            return False
        path = self._inodes.path(subject)
        return any(expires > since and p.fullmatch(path) for p, since in self._since.items())

    def listed(self, directory: Node) -> list[Node]:
        """Return the nodes whose kept attributes a listing renews, as READDIRPLUS does."""
        named = self._inodes.named.items() if self._since else ()
        return [n for (parent, _), n in named if parent is directory and self.keeps(n, n.expires)]
