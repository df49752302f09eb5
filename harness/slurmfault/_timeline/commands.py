"""The commands that one fault runs, of which none may fail unnoticed."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from slurmfault._base.deadline import PATIENCE, Deadline
from slurmfault._base.errors import SlurmfaultError
from slurmfault._slurm.job import last_lines
from slurmfault._slurm.shell import Result

# For the applying or the healing of one fault, which may be several of the harness's own steps.
LONGEST_CHANGE = 5 * PATIENCE


class _Failure(Result):
    """A result that knows whether its `returncode` has been read."""

    is_noticed = False

    def __getattribute__(self, name: str) -> Any:
        if name == "returncode":
            object.__setattr__(self, "is_noticed", True)
        return super().__getattribute__(name)


class Commands:
    def __init__(self) -> None:
        self.deadline = Deadline(0)
        """By when the fault must be done, if the latest command takes all of its timeout."""
        self._failures: list[_Failure] = []

    def run(self, command: Callable[[Deadline], Result], timeout: float) -> Result:
        __tracebackhide__ = True
        self.deadline = Deadline(timeout + LONGEST_CHANGE)
        result = command(Deadline(timeout))
        if result.returncode == 0:
            return result
        self._failures.append(failure := _Failure(**vars(result)))
        return failure

    @contextlib.contextmanager
    def checked(self, error: Callable[[str], SlurmfaultError]) -> Iterator[None]:
        """Raise `error` if a command fails in the block, and the block never looks at that."""
        __tracebackhide__ = True
        earlier = len(self._failures)
        yield
        for failure in self._failures[earlier:]:
            if not failure.is_noticed:
                printed = last_lines(failure.stdout + failure.stderr, 5)
                raise error(
                    f"{failure.command[:200]!r} exited with {failure.returncode}. It printed:"
                    f"{printed}\n  If it may fail, look at its returncode, or add `|| true`"
                )
