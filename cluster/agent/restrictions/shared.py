"""Keep this host's view of shared files from expiring, or take those away from it."""

from __future__ import annotations

from agent import mount
from agent.restrictions.limit import Limit, impose
from slurmfault._protocol.requests import KeepCaches, LoseMount

_patterns: set[str] = set()


class _KeptCaches(Limit):
    def __init__(self, pattern: str) -> None:
        super().__init__()
        self._pattern = pattern

    def hits(self, value: int) -> int:
        return mount.count_hidden(self._pattern)

    def enforce(self, value: int | None) -> None:
        (_patterns.discard if value is None else _patterns.add)(self._pattern)
        mount.keep_caches(sorted(_patterns))


@KeepCaches.handler
def keep_caches(request: KeepCaches) -> None:
    impose(request.key, _KeptCaches, (request.pattern,), lambda _: 0)


class _LostMount(Limit):
    """Its value is how many calls had been refused before the fault."""

    def hits(self, value: int) -> int:
        return mount.count_refused() - value

    def enforce(self, value: int | None) -> None:
        mount.set_lost(value is not None)


@LoseMount.handler
def lose_mount(request: LoseMount) -> None:
    impose(request.key, _LostMount, (), lambda _: mount.count_refused())
