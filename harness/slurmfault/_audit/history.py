"""What can be seen of one run of a client from outside. Times are seconds of the run's journal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from slurmfault._script import sbatch
from slurmfault._trials.run import Run

SUBMITTING = ("sbatch", "srun", "salloc")
#: The commands that ask about jobs, by the daemon that answers them.
POLLS = {"slurmctld": ("squeue", "scontrol", "sstat"), "slurmdbd": ("sacct",)}
ACCOUNTING = ("sacct", "sacctmgr", "sreport")

#: Seconds in which a job may still end after its client has, as when it was just cancelled.
GRACE = 5.0

_SUBMIT_NOTHING = {"test-only", "version", "help", "usage"}


@dataclass
class Call:
    """One Slurm command that the client ran. Those of its jobs are not among them."""

    command: str
    arguments: Sequence[str]
    began: float
    ended: float | None = None
    """Never known of srun and salloc, or of a command that was killed."""
    returncode: int | None = None
    answer: str = ""

    @cached_property
    def submits(self) -> bool:
        return self.command in SUBMITTING and not any(
            option.name in _SUBMIT_NOTHING for option in sbatch.parse(self.arguments)[0]
        )

    @property
    def signals(self) -> bool:
        options = (word for word in self.arguments if word.startswith(("-s", "--si")))
        return self.command == "scancel" and self.returncode == 0 and any(options)

    @property
    def polls(self) -> bool:
        return any(self.command in commands for commands in POLLS.values())

    @property
    def daemon(self) -> str:
        return "slurmdbd" if self.command in ACCOUNTING else "slurmctld"


class Task(NamedTuple):
    """One of the client's jobs, or one task of its array."""

    id: str
    number: int
    submission: str
    name: str
    state: str
    seen: float
    """When it was first found in the queue."""
    started: float | None = None
    ended: float | None = None
    """When Slurm was done with it for good."""
    was_cut_short: bool = False
    """Whether a fault struck its last attempt."""
    stuck_for: str = ""
    """Slurm's reason, if it waits for something that will not come."""
    nodes: Sequence[str] = ()
    """Of its first attempt."""

    def outlives(self, moment: float) -> bool:
        return (math.inf if self.ended is None else self.ended) > moment


@dataclass(kw_only=True)
class ClientRun(Run):
    """Its `results` are those at the client's exit, unless the client leaves its jobs to run."""

    calls: Sequence[Call] = ()
    tasks: Sequence[Task] = ()
    began: float = 0
    ended: float = 0
    """When the client exited, or was given up on."""
    returncode: int | None = None
    output: str = ""
    had_results_at_exit: bool = True
    remarks: list[str] = field(default_factory=list)
    struck: tuple[int, int] | None = None
    """The job and the attempt that a fault ended."""
    out_of_reach: tuple[float, float] | None = None
    """From when until when the client could not reach slurmctld."""

    @property
    def has_several_jobs(self) -> bool:
        return len(self.tasks) > 1

    @property
    def submissions(self) -> list[str]:
        """One id for each job or array, oldest first."""
        return list(dict.fromkeys(task.submission for task in self.tasks))
