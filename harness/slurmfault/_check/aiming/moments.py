"""Moments in a job's run that can be found again in another run."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from slurmfault._trials.run import JobKey
from slurmfault._trials.trace import PRINT, Event, family


class Place(NamedTuple):
    """In the clean run: after that many of the job's marks, and then that much more effort."""

    done: int
    delay: float = 0


@dataclass(frozen=True)
class Moment:
    """When one job has done each kind of operation so often. Without counts, when it starts."""

    key: JobKey
    place: Place
    counts: Mapping[str, int]
    description: str
    is_before: bool = False
    """Whether the last of those operations is held back until the fault is in force."""
    not_before: float = 0
    """For a job whose counts vary: its effort, after which the moment is at the next `closing`."""
    closing: tuple[str, str] = ("", "")

    def counter(self) -> Callable[[Event | None, float], bool]:
        """It is shown each event, or None as the effort grows, and says when the moment is."""
        counts, due = Counter[str](), list[float]()

        def has_come(event: Event | None, effort: float) -> bool:
            if due:  # a job that is quicker than before must not get past the end of its silence
                return event.is_work if event else effort >= due[0]
            if event:
                counts[event.op] += event.weight
            if any(counts[op] < count for op, count in self.counts.items()):
                return False
            is_closing = event and kind_of(event) == self.closing and effort >= self.not_before
            if self.not_before and not is_closing:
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
