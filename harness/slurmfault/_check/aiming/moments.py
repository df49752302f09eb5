"""Moments in a job's run that can be found again in another run."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from slurmfault._trials.run import JobKey
from slurmfault._trials.trace import PRINT, Event, family


class Place(NamedTuple):
    """In the clean run: after that many of the job's marks, and then that much more effort."""

    done: int
    delay: float = 0


@dataclass(frozen=True)
class Moment:
    """When one job has done each kind of operation as often as `counts` says.

    Counts that go by the clock vary from run to run. So it is also the first `closing` mark once
    the job has spent that `effort`, and has done the `least`.
    """

    key: JobKey
    place: Place
    counts: Mapping[str, int] | None
    description: str
    least: Mapping[str, int] = field(default_factory=dict)
    closing: tuple[str, str] | None = None
    effort: float = 0
    is_before: bool = False
    """Whether the last of those operations is held back until the fault is in force."""
    passes: int = 0
    """How many calls a host need not hold, since the moment cannot come that soon."""

    def counter(self) -> Callable[[Event | None, float], bool]:
        """It is shown each event, or None as the effort grows, and says when the moment is."""
        counts, due = Counter[str](), list[float]()

        def has_done(wanted: Mapping[str, int] | None) -> bool:
            return wanted is not None and all(counts[op] >= n for op, n in wanted.items())

        def has_come(event: Event | None, effort: float) -> bool:
            if due:  # a job that is quicker than before must not get past the end of its silence
                return event.is_work if event else effort >= due[0]
            if event:
                counts[event.op] += event.weight
            is_closing = event and kind_of(event) == self.closing and effort >= self.effort
            if not (has_done(self.counts) or (is_closing and has_done(self.least))):
                return False
            if self.place.delay:
                due.append(effort + self.place.delay)
            return not due

        return has_come


class WriteAim(NamedTuple):
    """A job's write to a glob, once it has made `earlier` of those and spent `not_before`."""

    key: JobKey
    glob: str
    earlier: int
    not_before: float


def kind_of(event: Event) -> tuple[str, str]:
    return event.op, "" if event.op == PRINT else family(event.target or event.path)
