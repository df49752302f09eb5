"""The interface of every fault: the built-in ones, those of `check`, and users' own."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from slurmfault._slurm.job import Job
    from slurmfault._slurm.shell import Result
    from slurmfault._timeline.context import FaultContext


class Context(Protocol):
    """What a fault can reach while it is applied."""

    @property
    def job(self) -> "Job | None":
        """The job given to `inject`, else the one that triggered, else the only unfinished one.

        It is None if there is no job. It is held still until `apply` returns.
        """

    @property
    def node(self) -> str:
        """The node that triggered, else the job's first once it runs. Without a job, "login"."""

    def run(
        self,
        command: str,
        *,
        on: str = "login",
        timeout: float = 120,
        env: Mapping[str, str] | None = None,
        user: str = "user",
    ) -> "Result":
        """Run a command as `Cluster.run` does. No trigger or fault sees what it does.

        If it fails, and nothing reads its `returncode`, the fault has not fired.
        """

    def on_heal(self, undo: Callable[[], object]) -> None:
        """Call `undo` when the fault heals, or if `apply` raises. The last given runs first."""

    def apply(self, fault: "Fault") -> None:
        """Apply another fault as a part of this one, with which it heals."""


class Fault:
    """Something that goes wrong. It holds settings only, so one value can be injected many times.

    For a fault of your own, subclass this as a frozen dataclass, and define `apply`.
    """

    def __repr__(self) -> str:
        fields: Sequence[dataclasses.Field[object]] = ()
        if dataclasses.is_dataclass(self):
            fields = dataclasses.fields(self)
        shown = [
            repr(value) if field.default is dataclasses.MISSING else f"{field.name}={value!r}"
            for field in sorted(fields, key=lambda field: bool(field.kw_only))
            if (value := getattr(self, field.name)) != field.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def apply(self, context: "FaultContext") -> None:
        """Return once the fault is in force. Give `context.on_heal` each undo before its step.

        `context` is a `faults.Context`. Only slurmfault's own faults may use more of it than that.
        """
        raise NotImplementedError(f"{type(self).__name__} must define apply(self, context).")


def is_built_in(fault: Fault) -> bool:
    return type(fault).__module__.startswith("slurmfault.")
