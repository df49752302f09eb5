"""The states that a test's jobs have entered, in the order in which that became known."""

from collections import defaultdict
from typing import NamedTuple

from slurmfault._slurm.records import Record

_UNDONE_BY = {"RUNNING": "SUSPENDED", "SUSPENDED": "RUNNING"}


class Transition(NamedTuple):
    serial: int
    number: int
    """The job's plain id."""
    state: str


class Transitions:
    """Several sources tell of each change, and any may be first. Each change is listed once."""

    def __init__(self) -> None:
        self.all: list[Transition] = []
        self._entered: defaultdict[tuple[int, int], set[str]] = defaultdict(set)
        self._submissions: set[str] = set()

    def saw(self, record: Record, attempt: int) -> None:
        """Note a record's state, after those that it implies and that were too brief to see."""
        if record.submission not in self._submissions:
            self._submissions.add(record.submission)
            self.enter(record.number, attempt, "PENDING")
        if record.nodes and not self._entered[record.number, attempt] & _UNDONE_BY.keys():
            self.enter(record.number, attempt, "RUNNING")
        self.enter(record.number, attempt, record.state)

    def enter(self, number: int, attempt: int, state: str) -> Transition | None:
        """Returns the transition if it is news."""
        entered = self._entered[number, attempt]
        if state in entered:
            return None
        entered.add(state)
        entered.discard(_UNDONE_BY.get(state, ""))
        self.all.append(Transition(len(self.all), number, state))
        return self.all[-1]
