"""How a fault that is in force takes calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from slurmfault._timeline.watches import EventT, Watch


@dataclass
class Interception(Generic[EventT]):
    watch: Watch[EventT]
    act: Callable[[EventT], bool]
    """Sets the call's verdict, and says whether that was a hit. It must not wait."""
    hold: float | None = 0
    """Seconds to hold a call that was hit. None is until the fault is healed."""
    must_hit: bool = True
    on_hold: Callable[[EventT], object] | None = None
    """Called as a hold begins. It may wait."""
    finish: Callable[[EventT], object] | None = None
    """In place of `hold`: work on a call that was hit, which may take its time.

    If it returns False, it has changed nothing, and the call was no hit after all.
    """


def selects(count: int, nth: int | None, times: int | None) -> bool:
    """Whether call number `count` is hit: every call, the Nth alone, or `times` from the Nth."""
    first = nth or 1
    if times is None:
        return nth is None or count == first
    return first <= count < first + times
