"""How a fault that takes no calls shows that it was felt."""

import contextlib
from collections.abc import Callable

from slurmfault._hosts.host import AgentError


class Effect:
    def __init__(self, count: Callable[[], int], why_none: str) -> None:
        """`count` gives the hits so far, and may ask a host. `why_none` says what 0 means."""
        self.why_none = why_none
        self._count = count
        self._hits = 0

    def hits(self) -> int:
        """Once the cluster is gone, the last count stands."""
        with contextlib.suppress(AgentError):
            self._hits = max(self._hits, self._count())
        return self._hits
