"""Faults of the shared filesystem."""

import errno as local_errno
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import (
    require_count,
    require_flag,
    require_one_of,
    require_seconds,
    require_text,
)
from slurmfault._timeline.calls import FILE_OPERATIONS, Call, FileWatch
from slurmfault._timeline.fault import Fault, Interception, selects
from slurmfault._timeline.stage import Stage
from slurmfault.faults._errnos import ERRNOS


@dataclass(frozen=True, repr=False, kw_only=True)
class _OnFiles(Fault):
    path: str | None = None
    node: str | None = None

    def __post_init__(self) -> None:
        for name in ("path", "node"):
            if getattr(self, name) is not None:
                require_text(name, getattr(self, name))

    def _watch(self, stage: Stage, ops: Sequence[str]) -> FileWatch:
        if self.node:
            require_one_of("node", self.node, stage.hosts.names)
        # Without a path the logs are spared, or the job could not report its error.
        return FileWatch(ops=ops, glob=self.path, host=self.node, log=None if self.path else False)


@dataclass(frozen=True, repr=False, kw_only=True)
class _OnFileCalls(_OnFiles):
    op: str | Sequence[str] | None = None
    nth: int | None = None
    times: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.op, list | tuple):
            object.__setattr__(self, "op", tuple(self.op))
            if not self.op:
                raise UsageError("op is empty. Leave it out to mean every operation.")
        for op in self._ops:
            require_one_of("op", op, FILE_OPERATIONS)
        for name in ("nth", "times"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))

    @property
    def _ops(self) -> tuple[str, ...]:
        if self.op is None:
            return FILE_OPERATIONS
        return self.op if isinstance(self.op, tuple) else (str(self.op),)

    def _intercept(self, stage: Stage, *, errno: int = 0, hold: float | None = 0) -> None:
        counts = itertools.count(1)

        def act(call: Call) -> bool:
            hit = selects(next(counts), self.nth, self.times)
            if hit and errno:
                call.verdict["errno"] = errno
            return hit

        stage.interceptions.append(Interception(self._watch(stage, self._ops), act, hold))


@dataclass(frozen=True, repr=False)
class FileError(_OnFileCalls):
    """Fail file operations with an errno, given by name ("EIO") or as `errno.EIO`."""

    errno: str | int

    def __post_init__(self) -> None:
        if type(self.errno) is int:
            object.__setattr__(self, "errno", local_errno.errorcode.get(self.errno, self.errno))
        require_one_of("errno", self.errno, ERRNOS)
        super().__post_init__()

    def _apply(self, stage: Stage) -> None:
        self._intercept(stage, errno=ERRNOS[str(self.errno)])


@dataclass(frozen=True, repr=False)
class FileDelay(_OnFileCalls):
    """Make file operations wait."""

    seconds: float

    def __post_init__(self) -> None:
        require_seconds("seconds", self.seconds)
        super().__post_init__()

    def _apply(self, stage: Stage) -> None:
        self._intercept(stage, hold=self.seconds)


@dataclass(frozen=True, repr=False)
class FileHang(_OnFileCalls):
    """Hang file operations until healed, as a hard NFS mount does. A fatal signal ends them."""

    def _apply(self, stage: Stage) -> None:
        self._intercept(stage, hold=None)


@dataclass(frozen=True, repr=False, kw_only=True)
class DiskFull(_OnFiles):
    """Refuse writes and new directories after `free_bytes` more: ENOSPC, or EDQUOT for a quota."""

    free_bytes: int = 0
    quota: bool = False

    def __post_init__(self) -> None:
        require_count("free_bytes", self.free_bytes, least=0)
        require_flag("quota", self.quota)
        super().__post_init__()

    def _apply(self, stage: Stage) -> None:
        free = self.free_bytes

        def act(call: Call) -> bool:
            nonlocal free
            free -= int(call.details.get("size", 4096))
            if free < 0:
                call.verdict["errno"] = ERRNOS["EDQUOT" if self.quota else "ENOSPC"]
            return free < 0

        stage.interceptions.append(Interception(self._watch(stage, ("write", "mkdir")), act))


@dataclass(frozen=True, repr=False)
class NoLocks(_OnFiles):
    """Refuse flock and fcntl locks with ENOLCK, as NFS does without its lock manager."""

    def _apply(self, stage: Stage) -> None:
        FileError("ENOLCK", op="lock", path=self.path, node=self.node)._apply(stage)
