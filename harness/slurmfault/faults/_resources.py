"""Faults that take something away from a running job."""

import re
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import HostError, UsageError
from slurmfault._base.validate import require_count, require_one_of, require_text
from slurmfault._hosts.host import Message
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.stage import Stage

# Linux's numbers, whatever machine runs the test.
_SIGNALS = {
    "HUP": 1,
    "INT": 2,
    "QUIT": 3,
    "ABRT": 6,
    "BUS": 7,
    "KILL": 9,
    "USR1": 10,
    "SEGV": 11,
    "USR2": 12,
    "TERM": 15,
    "CONT": 18,
    "STOP": 19,
}
_FOR_EVER = 10**6


def _take(stage: Stage, nodes: tuple[str, ...], do: str, **arguments: Any) -> dict[str, Message]:
    stage.on_heal(partial(stage.hosts.call, nodes, "undo", key=stage.key))
    return stage.hosts.call(nodes, do, key=stage.key, **arguments)


@dataclass(frozen=True, repr=False)
class MissingProc(Fault):
    """Hide /proc from the job on all its nodes, until its attempt ends."""

    def _apply(self, stage: Stage) -> None:
        job = stage.job()
        _take(stage, job.nodes, "hide_proc", job=job.number)

        def spare_the_next_attempt() -> None:
            for _ in stage.watch_attempt(Deadline(_FOR_EVER)):
                pass
            if not stage.healed.is_set():
                stage.hosts.call(job.nodes, "undo", key=stage.key)

        stage.afterwards(spare_the_next_attempt)


@dataclass(frozen=True, repr=False)
class Kill(Fault):
    """Signal one process of the job: the largest whose command line matches `process`."""

    signal: str = "KILL"
    _: KW_ONLY
    process: str | None = None
    node: str | None = None

    def __post_init__(self) -> None:
        name = getattr(self.signal, "name", self.signal)  # signal.SIGTERM will do too
        object.__setattr__(self, "signal", str(name).removeprefix("SIG"))
        require_one_of("signal", self.signal, _SIGNALS)
        if self.process is not None:
            require_text("process", self.process)

    def _apply(self, stage: Stage) -> None:
        job = stage.job()
        request = {"number": _SIGNALS[self.signal], "pattern": re.escape(self.process or "")}
        commands = []
        for node in dict.fromkeys([stage.node(self.node), *([] if self.node else job.nodes)]):
            reply = stage.hosts[node].call("signal_process", job=job.number, **request)
            if reply["found"]:
                return
            commands += reply["commands"]
        raise stage.missed(f"job {job.id} has no such process, only {commands}")


@dataclass(frozen=True, repr=False, kw_only=True)
class MemoryPressure(Fault):
    """Leave the job `free_mb` more than it uses now. With none, the kernel kills it at once."""

    free_mb: int = 0
    node: str | None = None

    def __post_init__(self) -> None:
        require_count("free_mb", self.free_mb, least=0)

    def _apply(self, stage: Stage) -> None:
        job, node = stage.job(), stage.node(self.node)
        replies = _take(stage, (node,), "squeeze_memory", job=job.number, free=self.free_mb << 20)
        if not replies[node]["found"]:
            raise stage.missed(f"job {job.id} has no process on {node}")
        if not replies[node]["confined"]:
            raise HostError(
                f"{self!r} needs Slurm to enforce memory limits, and job {job.id} has no memory "
                "cgroup.\n  That takes TaskPlugin=task/cgroup, and on a cgroup v2 host Slurm 22.05 "
                'or later.\n  @pytest.mark.slurmfault_needs("memory") skips a test on such a host.'
            )


@dataclass(frozen=True, repr=False)
class OpenFileLimit(Fault):
    """Lower `ulimit -n` for the job's processes. It is the soft limit, so they may raise it."""

    limit: int

    def __post_init__(self) -> None:
        require_count("limit", self.limit)

    def _apply(self, stage: Stage) -> None:
        job = stage.job()
        _take(stage, job.nodes, "limit", job=job.number, name="nofile", value=self.limit)


@dataclass(frozen=True, repr=False)
class ProcessLimit(Fault):
    """Lower `ulimit -u` for the job's processes. It counts the user's threads on all hosts."""

    limit: int

    def __post_init__(self) -> None:
        require_count("limit", self.limit)

    def _apply(self, stage: Stage) -> None:
        job = stage.job()
        _take(stage, job.nodes, "limit", job=job.number, name="nproc", value=self.limit)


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

    def _apply(self, stage: Stage) -> None:
        nodes = (stage.node(self.node),) if self.node else stage.hosts.nodes
        _take(stage, nodes, "fill_disk", directory=self.directory, free=self.free_bytes)
