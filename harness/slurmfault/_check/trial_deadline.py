"""How long a trial may go on before it has hung."""

import time
from collections import defaultdict
from collections.abc import Sequence

from slurmfault._base.deadline import Deadline
from slurmfault._trials.trace import Spent

# A job that waits for ever on Slurm or on the filesystem looks as if it waited for a processor.
_MOST_STRETCH = 4


class TrialDeadline(Deadline):
    """A busy machine is no hang, and nor is a long array whose tasks keep ending."""

    def __init__(self, seconds: float, jobs: int, spent: Sequence[Spent]) -> None:
        """`jobs` end in a clean run. The recorder adds to `spent` while the trial runs."""
        super().__init__(seconds)
        self._jobs, self._ended, self._is_over = jobs, 0, False
        self._spent, self._usual = spent, self.seconds
        self._start_anew()

    def note_ended(self, ended: int) -> None:
        if self._ended < ended < self._jobs:
            self._ended = ended
            self._start_anew()

    @property
    def remaining(self) -> float:
        if not (self._is_over or super().remaining):
            lost = _lost_to_load(self._spent[self._first :])
            self.seconds = min(self._usual + lost, _MOST_STRETCH * self._usual)
            self._end = self._began + self.seconds
        left = super().remaining
        self._is_over = not left
        return left

    @property
    def at_most(self) -> float:
        return max(0.0, self._began + _MOST_STRETCH * self._usual - time.monotonic())

    def _start_anew(self) -> None:
        self._began, self._first, self.seconds = time.monotonic(), len(self._spent), self._usual
        self._end, self._is_over = self._began + self.seconds, False


def _lost_to_load(spent: Sequence[Spent]) -> float:
    """The longest time for which a job has neither computed nor slept."""
    lost: dict[int, float] = defaultdict(float)
    for each in spent:
        lost[each.job] += each.elapsed - each.computing - each.asleep
    return max([0, *lost.values()])
