"""What the timeline needs of a trigger. `slurmfault.when` has the triggers themselves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

from slurmfault._timeline.watches import EventT, Watch


@dataclass(frozen=True, repr=False, kw_only=True)
class TriggerOn(Generic[EventT]):
    """The moment for a fault. It holds settings only, so one value can be used many times."""

    description: str
    watch: Watch[EventT]
    new_counter: Callable[[], Callable[[EventT], bool]]
    """Makes a function that is shown each watched event, and says when the moment has come.

    It runs under a lock, so it must not wait or ask a host for anything.
    """
    advice: str = ""
    """What to check if the moment never comes."""
    prepare: Callable[[EventT], None] = lambda event: None
    """Runs with the chosen event once the job is paused, before the fault."""
    needs_job_ids: bool = False
    """Whether the tracker must know a call's job before the counter sees the call."""
    follows: object = None
    """An `Injection` that must have fired before the counting starts."""

    def __repr__(self) -> str:
        return self.description


Trigger = TriggerOn[Any]
