"""What the timeline needs of a fault. `slurmfault.faults` has the faults themselves."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from slurmfault._timeline.calls import Call, Watch

if TYPE_CHECKING:
    from slurmfault._timeline.stage import Stage


@dataclass(frozen=True, repr=False)
class Fault:
    """Something that goes wrong. It holds settings only. Subclassing it is not supported."""

    def __repr__(self) -> str:
        shown = [
            repr(value) if field.default is dataclasses.MISSING else f"{field.name}={value!r}"
            for field in sorted(dataclasses.fields(self), key=lambda field: bool(field.kw_only))
            if (value := getattr(self, field.name)) != field.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _apply(self, stage: "Stage") -> None:
        """Return once the fault is in force. Register each step's cure with the stage first."""
        raise NotImplementedError


@dataclass
class Interception:
    """A fault's claim on the calls that a watch selects."""

    watch: Watch
    act: Callable[[Call], bool]
    """Sets the call's verdict, and says whether that was a hit. Must not wait."""
    hold: float | None = 0
    """Seconds to hold a call that was hit. None is until the fault is healed."""
    must_hit: bool = True


def selects(count: int, nth: int | None, times: int | None) -> bool:
    """Whether call number `count` is hit: every call, the Nth alone, or `times` from the Nth."""
    first = nth or 1
    if times is None:
        return nth is None or count == first
    return first <= count < first + times
