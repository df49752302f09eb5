"""The errors that users see. Each says what was expected, what was seen and what to do."""

from slurmfault._base.secrets import without_credentials
from slurmfault._base.text import for_terminal


class SlurmfaultError(Exception):
    """The base of every slurmfault error. Raised as itself when the harness broke."""

    _exit_status = 4

    def __str__(self) -> str:
        # Messages quote what jobs printed, which must not drive the reader's terminal.
        return without_credentials(for_terminal(super().__str__()))


class UsageError(SlurmfaultError, ValueError):
    """An argument or an input file is wrong."""

    _exit_status = 2


class HostError(SlurmfaultError):
    """This machine lacks something that the cluster needs."""

    _exit_status = 3


class SubmissionRefused(SlurmfaultError):
    """`sbatch` failed. The message holds Slurm's own words."""

    _exit_status = 1


class DeadlineExceeded(SlurmfaultError, TimeoutError):
    """A wait ran out of real seconds."""

    _exit_status = 1


class FaultNeverFired(SlurmfaultError, AssertionError):
    """A required fault had no effect, so the test proved nothing."""

    _exit_status = 1


def exit_status(error: SlurmfaultError | type[SlurmfaultError]) -> int:
    """The status with which the command line reports this error."""
    return error._exit_status  # noqa: SLF001 (a public name would be part of the API)
