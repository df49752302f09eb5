"""The public handle on a fault that was injected."""

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import DeadlineExceeded
from slurmfault._base.validate import require_seconds
from slurmfault._timeline.lifecycle import Lifecycle


class Injection:
    """A fault that was handed to `Cluster.inject`."""

    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle = lifecycle

    def __repr__(self) -> str:
        return repr(self._lifecycle)

    @property
    def fired(self) -> bool:
        """Whether the fault has been applied. It stays true after healing."""
        self._lifecycle.settle()
        return self._lifecycle.has_fired

    @property
    def hits(self) -> int:
        """How many calls it has failed, delayed or changed. 1 for a fault that takes no calls."""
        self._lifecycle.settle()
        return self._lifecycle.hits

    def heal(self) -> None:
        """End the fault, or disarm it if it has not fired. Safe to call again."""
        __tracebackhide__ = True
        self._lifecycle.heal()

    def wait(self, *, timeout: float = 120) -> "Injection":
        """Return once the fault has had its first hit. Raises `DeadlineExceeded`."""
        __tracebackhide__ = True
        require_seconds("timeout", timeout)
        deadline = Deadline(timeout)
        if not self._lifecycle.await_hit(deadline):
            raise DeadlineExceeded(f"Waited {deadline.seconds:g} s. {self._lifecycle.why_no_hit()}")
        return self


def lifecycle_of(injection: Injection) -> Lifecycle:
    return injection._lifecycle  # noqa: SLF001 (a public name would be part of the API)
