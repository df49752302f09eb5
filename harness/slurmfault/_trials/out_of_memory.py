"""The fault `oom` of both commands."""

from dataclasses import dataclass

from slurmfault import faults
from slurmfault._base.errors import HostError
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault
from slurmfault.faults._resources import kill_for_memory


@dataclass(frozen=True, repr=False)
class OutOfMemory(Fault):
    """The kernel kills the job's largest process."""

    lasts: bool = False
    """Whether the memory stays short for the rest of the attempt."""

    def apply(self, context: FaultContext) -> None:
        try:
            if self.lasts:
                context.apply(faults.MemoryPressure())
            else:
                kill_for_memory(context)
        except HostError:
            raise context.target.missed("Slurm enforces no memory limits on this site") from None
