"""What the timeline needs of a trigger. `slurmfault.when` has the triggers themselves."""

from collections.abc import Callable
from dataclasses import dataclass

from slurmfault._timeline.calls import Call, Watch

Counter = Callable[[Call], bool]


@dataclass(frozen=True, repr=False)
class Trigger:
    """The moment for a fault. It holds settings only, so one value can be used many times."""

    _description: str
    _watch: Watch
    _new_counter: Callable[[], Counter]
    """Makes a function that is shown each watched call, and says when the moment has come."""
    _advice: str
    _prepare: Callable[[Call], None] = lambda call: None

    def __repr__(self) -> str:
        return self._description
