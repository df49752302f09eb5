"""Every wait has a deadline."""

import time

from slurmfault._base.settings import slowdown

# For the harness's own steps, none of which should take more than a few seconds.
PATIENCE = 60.0
# For a build, a download or an install, and for the wait for another run that makes one.
SLOW_STEP = 3600.0
# For a wait in the background, which the end of the test stops.
FOR_EVER = 1e6


class Deadline:
    """A moment in real time, stretched by SLURMFAULT_SLOWDOWN."""

    def __init__(self, seconds: float = PATIENCE) -> None:
        self.seconds = seconds * slowdown()
        self._end = time.monotonic() + self.seconds

    @property
    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    @property
    def at_most(self) -> float:
        """What would remain if the deadline were put off as far as it can be."""
        return self.remaining

    @property
    def passed(self) -> bool:
        return not self.remaining
