"""What `check` and `audit` have in common: two clean runs, and then a trial for each fault."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Protocol, TypeVar

from slurmfault._base.errors import SlurmfaultError
from slurmfault._site import releases
from slurmfault._trials.pool import ClusterPool
from slurmfault._trials.request import Request
from slurmfault._trials.run import Run
from slurmfault._trials.verdicts import Trial, Verdict

SubjectT = TypeVar("SubjectT", bound="Subject")


class FaultKind(Protocol):
    @property
    def is_default(self) -> bool:
        """Whether it is tried without being asked for."""


class CleanRunFailed(SlurmfaultError):
    """The subject does not work even without a fault."""

    _exit_status = 1

    def __init__(self, message: str, reason: str, run: Run) -> None:
        super().__init__(message)
        self.reason, self.run = reason, run


class CannotRun(CleanRunFailed):
    """The subject needs what the cluster cannot give it, which says nothing against it."""

    _exit_status = 5

    def trial(self, fault: str) -> Trial:
        return Trial(fault=fault, verdict=Verdict.NOT_TESTED, reason=self.reason)


class Subject(ABC):
    """Entering a `with` block makes the clean runs. Several threads may then run trials at once."""

    NOUN: ClassVar[str]
    FAULTS: ClassVar[Mapping[str, FaultKind]]

    def __init__(
        self, request: Request, slurm: str | None, clusters: ClusterPool | None = None
    ) -> None:
        """`clusters` are those of another subject."""
        self.request = request
        self.slurm = releases.choose(slurm)
        self.clusters = clusters or ClusterPool(request, self.slurm)
        self.notes: list[str] = []
        """What limits the verdicts."""

    def __enter__(self: SubjectT) -> SubjectT:
        self.clusters.__enter__()
        try:
            self._run_cleanly()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.clusters.__exit__()

    @abstractmethod
    def trial(self, fault: str) -> Trial: ...

    @property
    @abstractmethod
    def clean(self) -> Run:
        """The second clean run."""

    @property
    @abstractmethod
    def adaptations(self) -> Sequence[str]: ...

    @abstractmethod
    def trials_at_once(self) -> int: ...

    @abstractmethod
    def _run_cleanly(self) -> None:
        """Raises `CleanRunFailed`."""
