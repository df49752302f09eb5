"""Faults of a simulated GPU."""

import re
from dataclasses import dataclass
from functools import partial

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_count, require_text
from slurmfault._protocol.requests import BreakGpu, TakeGpuMemory
from slurmfault._site import hostlist
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault

_GRANTED = re.compile(r"\bNodes=(\S+) CPU_IDs=.*?GRES=(\S*)")
_FIRST_INDEX = re.compile(r"\bgpu\b[^(,]*\(IDX:(\d+)")


class GpuFault(Fault):
    """`index` is the GPU's number on its node, as in SLURM_JOB_GPUS, and not a job's `cuda:N`."""

    index: int | None
    node: str | None

    def __post_init__(self) -> None:
        if self.index is not None:
            require_count("index", self.index, least=0)
        if self.node is not None:
            require_text("node", self.node)

    def _choose(self, context: FaultContext) -> tuple[str, int]:
        description = context.session.description
        if not description.site.simulate_gpus:
            raise UsageError(f"{self!r} needs a site with simulate_gpus=True.")
        node = context.choose_node(self.node)
        if self.index is None:
            return node, _first_of_the_job(context, node)
        if self.index >= (count := description.host(node).gpus):
            raise UsageError(f"{self!r} names no GPU: {node} has {count}, numbered from 0.")
        return node, self.index


def _first_of_the_job(context: FaultContext, node: str) -> int:
    job = context.target.running(started=False)
    details = context.control.run("scontrol", "--details", "show", "job", str(job.number))
    indices = [
        int(index)
        for nodes, gres in _GRANTED.findall(details)
        if node in hostlist.expand(nodes)
        for index in _FIRST_INDEX.findall(gres)
    ]
    if not indices:
        raise context.target.missed(f"job {job.id} has no GPU on {node}")
    return min(indices)


def _unused(node: str, index: int) -> str:
    return f"nothing used or asked about GPU {index} of {node}"


@dataclass(frozen=True, repr=False)
class GpuLost(GpuFault):
    """A GPU falls off the bus. Its node stays up, and Slurm goes on handing it out."""

    index: int | None = None
    node: str | None = None

    def apply(self, context: FaultContext) -> None:
        node, index = self._choose(context)
        context.restrict([node], partial(BreakGpu, index=index, how="lost"), _unused(node, index))


@dataclass(frozen=True, repr=False)
class GpuEccError(GpuFault):
    """A GPU's memory has an uncorrectable error. nvidia-smi counts it, and still exits with 0."""

    index: int | None = None
    node: str | None = None

    def apply(self, context: FaultContext) -> None:
        node, index = self._choose(context)
        request = partial(BreakGpu, index=index, how="ecc_errors")
        context.restrict([node], request, _unused(node, index))


@dataclass(frozen=True, repr=False)
class GpuMemoryPressure(GpuFault):
    """Something else takes all of a GPU's free memory but `free_mb`."""

    free_mb: int = 0
    index: int | None = None
    node: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("free_mb", self.free_mb, least=0)

    def apply(self, context: FaultContext) -> None:
        node, index = self._choose(context)
        request = partial(TakeGpuMemory, index=index, free=self.free_mb << 20)
        why = f"nothing ran short of memory on GPU {index} of {node}, or asked how much is free"
        context.restrict([node], request, why)
