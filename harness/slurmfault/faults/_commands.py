"""Faults of Slurm's commands, as their callers meet them on any host."""

import itertools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_count, require_one_of, require_seconds, require_text
from slurmfault._protocol.paths import COMMANDS
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import CommandCall
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.interception import Interception, selects
from slurmfault._timeline.watches import CommandWatch


@dataclass(frozen=True, repr=False)
class _OnCommand(Fault):
    command: str
    _: KW_ONLY
    nth: int | None = None
    times: int | None = None

    def __post_init__(self) -> None:
        require_one_of("command", self.command, COMMANDS)
        for name in ("nth", "times"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))

    def _affect(self, call: CommandCall) -> None:
        pass

    def apply(self, context: FaultContext) -> None:
        self._intercept(context, hold=0)

    def _intercept(self, context: FaultContext, *, hold: float | None) -> None:
        counts = itertools.count(1)

        def act(call: CommandCall) -> bool:
            hit = selects(next(counts), self.nth, self.times)
            if hit:
                self._affect(call)
            return hit

        context.interceptions.append(Interception(CommandWatch(self.command), act, hold))


@dataclass(frozen=True, repr=False)
class Banner(_OnCommand):
    """Print a line before the command runs, as a site's wrapper or submit filter does."""

    text: str
    _: KW_ONLY
    stream: str = "stderr"

    def __post_init__(self) -> None:
        require_text("text", self.text)
        require_one_of("stream", self.stream, ("stderr", "stdout"))
        super().__post_init__()

    def _affect(self, call: CommandCall) -> None:
        line = self.text.removesuffix("\n") + "\n"
        if self.stream == "stdout":
            call.verdict.stdout += line
        else:
            call.verdict.stderr += line


@dataclass(frozen=True, repr=False)
class CommandDelay(_OnCommand):
    """Make the command wait before it runs."""

    seconds: float

    def __post_init__(self) -> None:
        require_seconds("seconds", self.seconds)
        super().__post_init__()

    def apply(self, context: FaultContext) -> None:
        self._intercept(context, hold=self.seconds)


@dataclass(frozen=True, repr=False)
class CommandHang(_OnCommand):
    """Hang the command until healed. It then runs."""

    def apply(self, context: FaultContext) -> None:
        self._intercept(context, hold=None)


@dataclass(frozen=True, repr=False)
class CommandFailure(_OnCommand):
    """Make the command exit without running, and print `stderr`. `Outage` gives Slurm's words."""

    _: KW_ONLY
    returncode: int = 1
    stderr: str = ""

    def __post_init__(self) -> None:
        require_count("returncode", self.returncode)
        if self.stderr != "":
            require_text("stderr", self.stderr)
        if self.returncode > 255:
            raise UsageError(f"returncode must be 255 or less, not {self.returncode}.")
        super().__post_init__()

    def _affect(self, call: CommandCall) -> None:
        call.verdict.returncode = self.returncode
        call.verdict.stderr += self.stderr and self.stderr.removesuffix("\n") + "\n"


@dataclass(frozen=True, repr=False)
class Rewrite(_OnCommand):
    """Pass the command's standard output through `function`, as a site's wrapper would."""

    function: Callable[[str], str]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise UsageError(
                f"function must map text to text, as str.upper does, not {self.function!r}."
            )
        super().__post_init__()

    def apply(self, context: FaultContext) -> None:
        def rewrite(call: CommandCall) -> bool:
            text = self.function(call.verdict.stdout)
            if not isinstance(text, str):
                raise UsageError(f"The function of {self!r} must return text, not {text!r}.")
            is_changed, call.verdict.stdout = text != call.verdict.stdout, text
            return is_changed

        counts = itertools.count(1)
        context.interceptions.append(
            Interception(
                CommandWatch(self.command, after=True, captures=True),
                lambda call: selects(next(counts), self.nth, self.times),
                finish=rewrite,
            )
        )
