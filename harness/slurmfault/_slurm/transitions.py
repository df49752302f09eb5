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
        self._entered: defaultdict[tuple[int, int], dict[str, Transition]] = defaultdict(dict)
        self._submissions: set[str] = set()

    def saw(self, record: Record, attempt: int) -> None:
        """Note a record's state, after those that it implies and that were too brief to see."""
        if record.submission not in self._submissions:
            self._submissions.add(record.submission)
            self.enter(record.number, attempt, "PENDING")
        if record.nodes and not self._entered[record.number, attempt].keys() & _UNDONE_BY:
            self.enter(record.number, attempt, "RUNNING")
        self.enter(record.number, attempt, record.state)

    def enter(self, number: int, attempt: int, state: str) -> Transition:
        """Returns the transition, which may have been listed before."""
        entered = self._entered[number, attempt]
        if state not in entered:
            entered[state] = Transition(len(self.all), number, state)
            entered.pop(_UNDONE_BY.get(state, ""), None)
            self.all.append(entered[state])
        return entered[state]
