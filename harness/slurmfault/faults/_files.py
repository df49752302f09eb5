"""Faults of the shared filesystem."""

import errno as local_errno
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import (
    require_count,
    require_flag,
    require_one_of,
    require_seconds,
    require_text,
)
from slurmfault._protocol.requests import DropCaches, KeepCaches, Lift
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.effect import Effect
from slurmfault._timeline.events import FileCall
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.interception import Interception, selects
from slurmfault._timeline.watches import FILE_OPERATIONS, FREE, FileWatch, glob_pattern
from slurmfault.faults._errnos import ERRNOS

_FOLDER_BYTES = 4096


def operations(op: str | Sequence[str] | None) -> tuple[str, ...]:
    """What a fault's `op` stands for."""
    if op is None:
        return FILE_OPERATIONS
    return op if isinstance(op, tuple) else (str(op),)


@dataclass(frozen=True, repr=False, kw_only=True)
class _OnFiles(Fault):
    path: str | None = None
    node: str | None = None

    def __post_init__(self) -> None:
        for name in ("path", "node"):
            if getattr(self, name) is not None:
                require_text(name, getattr(self, name))

    def _watch(self, context: FaultContext, ops: Sequence[str]) -> FileWatch:
        if self.node:
            require_one_of("node", self.node, context.hosts.names)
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
        for op in operations(self.op):
            require_one_of("op", op, FILE_OPERATIONS)
        for name in ("nth", "times"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))

    def _intercept(self, context: FaultContext, *, errno: int = 0, hold: float | None = 0) -> None:
        counts = itertools.count(1)

        def act(call: FileCall) -> bool:
            hit = selects(next(counts), self.nth, self.times)
            if hit and errno:
                call.errno = errno
            return hit

        context.interceptions.append(
            Interception(self._watch(context, operations(self.op)), act, hold)
        )


@dataclass(frozen=True, repr=False)
class FileError(_OnFileCalls):
    """Fail file operations with an errno, given by name ("EIO") or as `errno.EIO`."""

    errno: str | int

    def __post_init__(self) -> None:
        if type(self.errno) is int:
            object.__setattr__(self, "errno", local_errno.errorcode.get(self.errno, self.errno))
        require_one_of("errno", self.errno, ERRNOS)
        super().__post_init__()

    def apply(self, context: FaultContext) -> None:
        self._intercept(context, errno=ERRNOS[str(self.errno)])


@dataclass(frozen=True, repr=False)
class FileDelay(_OnFileCalls):
    """Make file operations wait."""

    seconds: float

    def __post_init__(self) -> None:
        require_seconds("seconds", self.seconds)
        super().__post_init__()

    def apply(self, context: FaultContext) -> None:
        self._intercept(context, hold=self.seconds)


@dataclass(frozen=True, repr=False)
class FileHang(_OnFileCalls):
    """Hang file operations until healed, as a hard NFS mount does. A fatal signal ends them."""

    def apply(self, context: FaultContext) -> None:
        self._intercept(context, hold=None)


@dataclass
class _Space:
    free: int
    is_full: bool = False
    """A real write that does not fit takes what is left, so a smaller one fails after it too."""

    def take(self, growth: int, written: int) -> bool:
        """A hole is paid for at once, since a memory mapping can fill it unseen.

        Overwriting needs room, as on a copy-on-write filesystem, but uses none up.
        """
        if not (growth or written):
            return True
        self.is_full |= max(growth, written) > self.free
        if not self.is_full:
            self.free -= growth
        return not self.is_full

    def give_back(self, size: int) -> None:
        self.free, self.is_full = self.free + size, False


@dataclass(frozen=True, repr=False, kw_only=True)
class DiskFull(_OnFiles):
    """Refuse whatever needs space after `free_bytes` more: ENOSPC, or EDQUOT for a quota.

    Deleting, replacing or shortening a file gives its space back.
    """

    free_bytes: int = 0
    quota: bool = False

    def __post_init__(self) -> None:
        require_count("free_bytes", self.free_bytes, least=0)
        require_flag("quota", self.quota)
        super().__post_init__()

    def apply(self, context: FaultContext) -> None:
        space = _Space(self.free_bytes)

        def act(call: FileCall) -> bool:
            held = call.held
            if held.op == FREE:
                space.give_back(held.size)
                return False
            growth = _FOLDER_BYTES if held.op == "mkdir" else held.growth
            if self.node not in (None, call.host.name) or space.take(growth, written=held.size):
                return False
            call.errno = ERRNOS["EDQUOT" if self.quota else "ENOSPC"]
            return True

        # Space that any host frees is free.
        watch = replace(self._watch(context, ("write", "truncate", "mkdir", FREE)), host=None)
        context.interceptions.append(Interception(watch, act))


@dataclass(frozen=True, repr=False)
class NoLocks(_OnFiles):
    """Refuse flock and fcntl locks with ENOLCK, as NFS does without its lock manager."""

    def apply(self, context: FaultContext) -> None:
        context.apply(FileError("ENOLCK", op="lock", path=self.path, node=self.node))


@dataclass(frozen=True, repr=False)
class StaleView(_OnFiles):
    """Keep a host's cached view of files from expiring, until it lists their folder."""

    def apply(self, context: FaultContext) -> None:
        if not context.session.description.site.attribute_cache:
            raise UsageError(f"{self!r} needs a cache, and this site has attribute_cache=0.")
        hosts, key = context.hosts, context.new_key()
        names = [hosts[self.node].name] if self.node else hosts.names
        context.on_heal(partial(hosts.call, names, DropCaches()))
        context.on_heal(partial(hosts.call, names, Lift(key)))
        hosts.call(names, KeepCaches(key, glob_pattern(self.path or "**")))
        why_none = "no program looked again at a file that another host had made or changed"
        context.effects.append(Effect(partial(context.hits_on, names, key), why_none))
