"""What can set a trigger off or meet a fault. A host holds each call until it is answered."""

from dataclasses import dataclass, field

from slurmfault._hosts.host import Host
from slurmfault._protocol.events import Effort, HeldCommand, HeldFileCall
from slurmfault._protocol.requests import AnswerCommand, AnswerFileCall, StorePrefix
from slurmfault._slurm.transitions import Transition

# A job's logs are whatever these programs open for writing on its behalf.
LOG_OPENERS = ("slurmstepd", "srun")


class Event:
    """As it stands, the moment at which a fault without a trigger is injected."""

    @property
    def job(self) -> int | None:
        """The plain id of the job that it came from."""
        return None


class TimerEvent(Event):
    """Some trigger's time has run out."""


@dataclass
class StateEvent(Event):
    transition: Transition

    @property
    def job(self) -> int:
        return self.transition.number


@dataclass
class EffortEvent(Event):
    host: Host
    effort: Effort

    @property
    def job(self) -> int:
        return self.effort.job


@dataclass
class Call(Event):
    host: Host
    answered: bool = field(default=False, init=False)

    @property
    def has_failed(self) -> bool:
        raise NotImplementedError

    def answer(self) -> None:
        """Let the caller go on, with whatever faults have decided. Safe to call again."""
        if not self.answered:
            self.answered = True
            self._send_answer()

    def _send_answer(self) -> None:
        raise NotImplementedError


@dataclass
class FileCall(Call):
    """An operation on the shared filesystem."""

    held: HeldFileCall
    seconds: float = 0
    """When it was made, as the journal counts."""
    errno: int = 0
    record: str | None = None
    """For the opening of a log: where to record what is written to it."""
    prefix: int = 0
    """For a write that a trigger has chosen: how many bytes to store before the fault."""

    def __post_init__(self) -> None:
        self.answered = self.was_only_noted

    @property
    def was_only_noted(self) -> bool:
        return not self.held.number

    def __str__(self) -> str:
        return f"{self.held.op} {self.held.path}".strip()

    @property
    def job(self) -> int | None:
        return self.held.job

    @property
    def has_failed(self) -> bool:
        return bool(self.errno)

    @property
    def opens_log(self) -> bool:
        return self.held.op == "open" and self.held.writing and self.held.program in LOG_OPENERS

    @property
    def launches_task(self) -> bool:
        """Whether it is Slurm's own call, for a task that cannot start until it is answered."""
        return self.opens_log and self.held.program == "slurmstepd"

    @property
    def is_log(self) -> bool:
        return self.held.is_log or self.opens_log

    def store_prefix(self, size: int) -> None:
        self.host.call(StorePrefix(self.held.number, size))

    def _send_answer(self) -> None:
        self.host.tell(AnswerFileCall(self.held.number, self.errno, self.record))


@dataclass
class CommandCall(Call):
    """A run of one of Slurm's commands."""

    held: HeldCommand
    verdict: AnswerCommand = field(init=False)

    def __post_init__(self) -> None:
        self.verdict = AnswerCommand(self.held.number, stdout=self.held.stdout)

    def __str__(self) -> str:
        return self.held.op

    @property
    def job(self) -> int | None:
        return self.held.job

    @property
    def has_failed(self) -> bool:
        return self.verdict.returncode is not None

    def _send_answer(self) -> None:
        self.host.ask(self.verdict)
