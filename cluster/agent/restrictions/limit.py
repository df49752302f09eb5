"""A limit that several faults may impose at once: the tightest of those in force holds."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Hashable
from typing import Callable, TypeVar, cast

from agent import tasks
from slurmfault._protocol.requests import CountHits, Lift

LimitT = TypeVar("LimitT", bound="Limit")

_lock = threading.RLock()
_limits: dict[tuple[Hashable, ...], Limit] = {}
_hits: Counter[str] = Counter()
"""By key, of the restrictions that have been lifted."""


class Limit:
    """One thing that is limited, such as one job's memory. It lasts while any fault wants it."""

    job: int | None = None

    def __init__(self) -> None:
        self.wanted: dict[str, int] = {}

    def enforce(self, value: int | None) -> None:
        """Make `value` the limit. None brings back what held before the first fault."""
        raise NotImplementedError

    def hits(self, value: int) -> int:
        """How much a fault that wants `value` has changed, had it been the only one."""
        raise NotImplementedError

    def update(self) -> None:
        with _lock:
            self.enforce(min(self.wanted.values(), default=None))


def impose(
    key: str, kind: type[LimitT], subject: tuple[Hashable, ...], value: Callable[[LimitT], int]
) -> LimitT:
    """Add one fault's wish to the limit `kind(*subject)`."""
    with _lock:
        limit = cast(LimitT, _limits.get((kind, *subject))) or kind(*subject)
        limit.wanted[key] = value(limit)
        _limits[(kind, *subject)] = limit
    if limit.job is not None:
        tasks.intercept(limit.job, f"{key} {id(limit)}", lambda pid: limit.update())
    limit.update()
    return limit


@CountHits.handler
def count_hits(request: CountHits) -> int:
    with _lock:
        in_force = (limit for limit in _limits.values() if request.key in limit.wanted)
        return _hits[request.key] + sum(each.hits(each.wanted[request.key]) for each in in_force)


@Lift.handler
def lift(request: Lift) -> None:
    with _lock:
        for name, limit in list(_limits.items()):
            if request.key not in limit.wanted:
                continue
            _hits[request.key] += limit.hits(limit.wanted.pop(request.key))
            if not limit.wanted:
                del _limits[name]
            if limit.job is not None:
                tasks.release(limit.job, f"{request.key} {id(limit)}")
            limit.update()
