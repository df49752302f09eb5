"""Faults that take something away from a running job."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar, Literal

from slurmfault._base.errors import HostError, UsageError
from slurmfault._base.signals import SIGNALS, signal_name
from slurmfault._base.validate import require_count, require_text
from slurmfault._protocol.requests import (
    RANK_VARIABLES,
    FillDisk,
    HangProcess,
    HideProc,
    KillForMemory,
    Lift,
    LimitMemory,
    LimitResource,
    SignalProcess,
)
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.effect import Effect
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.target import JobProcess

_MEGABYTE = 1 << 20


def _restriction(context: FaultContext) -> str:
    """Return the key of a restriction that lasts until the job's attempt ends, or it is healed."""
    key = context.new_key()
    lift = partial(context.hosts.call, context.hosts.nodes, Lift(key))

    def spare_the_next_attempt() -> None:
        context.await_last_process()
        if not context.healed.is_set():
            lift()

    context.on_heal(lift)
    context.afterwards(spare_the_next_attempt)
    return key


def _count_once(context: FaultContext, key: str, why_none: str) -> None:
    """The fault has its hit once the restriction has tightened something, on any node."""
    count = partial(context.hits_on, context.hosts.nodes, key)
    context.effects.append(Effect(lambda: min(1, count()), why_none))


def _parts(context: FaultContext) -> Iterable[tuple[int, tuple[str, ...]]]:
    """The number and the nodes of the job, or of each component of a heterogeneous one."""
    attempt = context.target.running(started=False)
    others = context.tracker.components(attempt)[1:]
    return [(part.number, part.nodes) for part in (attempt, *others)]


def _victim(
    context: FaultContext, pattern: str, node: str | None, rank: int | None = None
) -> JobProcess:
    """The largest process whose command line has `pattern`, by preference on the fault's node."""
    preferred = context.choose_node(node)

    def matches(each: JobProcess) -> bool:
        has_rank = rank is None or rank == _rank_of(each, _rank_variable([each]))
        return has_rank and pattern in each.process.command and node in (None, each.node)

    processes = context.target.processes(lambda each: matches(each) and not each.is_auxiliary)
    variable = _rank_variable(processes)
    if found := [p for p in processes if matches(p) and rank in (None, _rank_of(p, variable))]:
        return max(
            found, key=lambda p: (not p.is_auxiliary, p.node == preferred, p.process.resident_kb)
        )
    job, commands = context.target.running().id, [each.process.command for each in processes]
    ranks = sorted({own for each in processes if (own := _rank_of(each, variable)) is not None})
    if rank is not None and rank not in ranks:
        others = f", only {ranks}" if ranks else ". Ranks come from srun, mpirun or torchrun"
        raise context.target.missed(f"job {job} has no rank {rank}{others}")
    if pattern:
        raise context.target.missed(f"job {job} has no such process, only {commands}")
    raise context.target.missed(f"job {job} has no such process on {preferred}")


def _rank_variable(processes: Sequence[JobProcess]) -> str:
    """That of the innermost launcher. Under srun, torchrun has a rank of another kind itself."""
    present = {name for each in processes for name in each.process.ranks}
    return next((name for name in RANK_VARIABLES if name in present), "")


def _rank_of(each: JobProcess, variable: str) -> int | None:
    return each.process.ranks.get(variable)


def _unconfined(job: int) -> HostError:
    return HostError(
        f"MemoryPressure needs Slurm to enforce memory limits, and job {job} has no memory "
        "cgroup.\n  That takes TaskPlugin=task/cgroup, and an engine and a Slurm that can: "
        "`slurmfault doctor` tells.\n"
        '  @pytest.mark.slurmfault_needs("memory") skips a test on such a host.'
    )


def kill_for_memory(context: FaultContext, node: str | None = None) -> JobProcess:
    """Have the kernel kill the job's largest process for lack of memory, and return it."""
    victim = _victim(context, "", node)
    is_killed = context.hosts[victim.node].call(KillForMemory(victim.process.pid))
    if is_killed is None:
        raise _unconfined(victim.job)
    if not is_killed:
        raise context.target.missed(f"the kernel did not kill {victim.process.name}")
    return victim


def hang(
    context: FaultContext, pattern: str = "", node: str | None = None, rank: int | None = None
) -> JobProcess:
    victim = _victim(context, pattern, node, rank)
    request = partial(HangProcess, pid=victim.process.pid)
    context.restrict([victim.node], request, f"{victim.process.name} had ended")
    return victim


@dataclass(frozen=True, repr=False)
class MissingProc(Fault):
    """Hide /proc from the job on all its nodes, until its attempt ends."""

    def apply(self, context: FaultContext) -> None:
        parts, key = _parts(context), _restriction(context)
        for number, nodes in parts:
            context.hosts.call(nodes, HideProc(key, number))
        _count_once(context, key, "the job had no process that could see /proc")


@dataclass(frozen=True, repr=False)
class Kill(Fault):
    """Signal one process of the job: the largest whose command line matches `process`."""

    signal: str = "KILL"
    _: KW_ONLY
    process: str | None = None
    node: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "signal", signal_name(self.signal))
        if self.process is not None:
            require_text("process", self.process)

    def apply(self, context: FaultContext) -> None:
        victim = _victim(context, self.process or "", self.node)
        context.hosts[victim.node].call(SignalProcess(victim.process.pid, SIGNALS[self.signal]))


@dataclass(frozen=True, repr=False)
class Hang(Fault):
    """Stop one process of the job, with no signal or message, until healed.

    It is the largest whose command line has `process`, of that `rank`, and on that `node`.
    """

    process: str | None = None
    rank: int | None = None
    node: str | None = None

    def __post_init__(self) -> None:
        if self.process is not None:
            require_text("process", self.process)
        if self.rank is not None:
            require_count("rank", self.rank, least=0)

    def apply(self, context: FaultContext) -> None:
        hang(context, self.process or "", self.node, self.rank)


@dataclass(frozen=True, repr=False, kw_only=True)
class MemoryPressure(Fault):
    """Leave the job `free_mb` more than it uses now. With none, the kernel kills it at once."""

    free_mb: int = 0
    node: str | None = None

    def __post_init__(self) -> None:
        require_count("free_mb", self.free_mb, least=0)

    def apply(self, context: FaultContext) -> None:
        if not self.free_mb:
            victim = kill_for_memory(context, self.node)
            freed = (victim.process.resident_kb << 10) + _MEGABYTE
            context.hosts[victim.node].call(LimitMemory(_restriction(context), victim.job, freed))
            return
        node, free = context.choose_node(self.node), self.free_mb * _MEGABYTE
        present = [p for p in context.target.processes(lambda p: p.node == node) if p.node == node]
        if not present:
            job = context.target.running().id
            raise context.target.missed(f"job {job} has no process on {node}")
        number = max(present, key=lambda each: each.process.resident_kb).job
        room = context.hosts[node].call(LimitMemory(_restriction(context), number, free))
        if room is None:
            raise _unconfined(number)
        if room <= free:
            raise context.target.missed(f"its own --mem leaves job {number} only {room >> 20} MB")


@dataclass(frozen=True, repr=False)
class _SoftLimit(Fault):
    limit: int
    _RESOURCE: ClassVar[Literal["nofile", "nproc"]]

    def __post_init__(self) -> None:
        require_count("limit", self.limit)

    def apply(self, context: FaultContext) -> None:
        parts, key = _parts(context), _restriction(context)
        for number, nodes in parts:
            context.hosts.call(nodes, LimitResource(key, number, self._RESOURCE, self.limit))
        _count_once(context, key, f"no process of the job had a limit above {self.limit}")


@dataclass(frozen=True, repr=False)
class OpenFileLimit(_SoftLimit):
    """Lower `ulimit -n` for the job's processes. It is the soft limit, so they may raise it."""

    _RESOURCE = "nofile"


@dataclass(frozen=True, repr=False)
class ProcessLimit(_SoftLimit):
    """Lower `ulimit -u` for the job's processes. It counts the user's threads on all hosts."""

    _RESOURCE = "nproc"


@dataclass(frozen=True, repr=False)
class ScratchFull(Fault):
    """Leave `free_bytes` in /tmp or /dev/shm, on one node or on all."""

    directory: str = "/tmp"
    _: KW_ONLY
    free_bytes: int = 0
    node: str | None = None

    def __post_init__(self) -> None:
        if self.directory not in ("/tmp", "/dev/shm"):
            raise UsageError(
                f"directory must be '/tmp' or '/dev/shm', not {self.directory!r}. "
                "DiskFull fills the shared filesystem."
            )
        require_count("free_bytes", self.free_bytes, least=0)

    def apply(self, context: FaultContext) -> None:
        nodes = (context.choose_node(self.node),) if self.node else context.hosts.nodes
        key = context.new_key()
        context.on_heal(partial(context.hosts.call, nodes, Lift(key)))
        context.hosts.call(nodes, FillDisk(key, self.directory, self.free_bytes))
        _count_once(context, key, f"{self.directory} had no more than that free anyway")
