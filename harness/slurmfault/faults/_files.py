"""Faults of the shared filesystem."""

import errno as local_errno
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import (
    require_count,
    require_flag,
    require_one_of,
    require_seconds,
    require_text,
)
from slurmfault._protocol.requests import (
    DamageFiles,
    DropCaches,
    HoldFast,
    KeepCaches,
    StoreWaiting,
)
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import FileCall
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.interception import Interception, selects
from slurmfault._timeline.watches import FILE_OPERATIONS, FileWatch, glob_pattern
from slurmfault.faults._errnos import ERRNOS


def operations(op: str | Sequence[str] | None) -> tuple[str, ...]:
    """What a fault's `op` stands for."""
    if op is None:
        return FILE_OPERATIONS
    return op if isinstance(op, tuple) else (str(op),)


@dataclass(frozen=True, repr=False, kw_only=True)
class OnFiles(Fault):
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
class _OnFileCalls(OnFiles):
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
    """Hang file operations until healed, as a hard NFS mount does.

    A fatal signal ends the wait if it is `killable`. Otherwise not even SIGKILL does.
    """

    killable: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        require_flag("killable", self.killable)
        super().__post_init__()

    def apply(self, context: FaultContext) -> None:
        def hold_fast(call: FileCall) -> None:
            context.session.is_unsettled = True  # Slurm may fail to kill it
            call.host.call(HoldFast(call.held.number))

        self._intercept(context, hold=None)
        context.interceptions[-1].on_hold = None if self.killable else hold_fast


@dataclass(frozen=True, repr=False)
class NoLocks(OnFiles):
    """Refuse flock and fcntl locks with ENOLCK, as NFS does without its lock manager."""

    def apply(self, context: FaultContext) -> None:
        context.apply(FileError("ENOLCK", op="lock", path=self.path, node=self.node))


@dataclass(frozen=True, repr=False)
class StaleView(OnFiles):
    """Keep a host's cached view of files from expiring, until it lists their folder."""

    def apply(self, context: FaultContext) -> None:
        if not context.session.description.site.attribute_cache:
            raise UsageError(f"{self!r} needs a cache, and this site has attribute_cache=0.")
        hosts, pattern = context.hosts, glob_pattern(self.path or "**")
        names = [hosts[self.node].name] if self.node else hosts.names
        context.on_heal(partial(hosts.call, names, DropCaches()))
        why_none = "no program looked again at a file that another host had made or changed"
        context.restrict(names, lambda key: KeepCaches(key, pattern), why_none)


DAMAGES = ("truncate", "zeros", "flip")


def damage(context: FaultContext, pattern: str, how: str) -> list[str]:
    """Damage the stored files that a regular expression matches. Returns those that changed."""
    hosts = context.hosts
    hosts.call(hosts.names, StoreWaiting())
    damaged = hosts.controller.call(DamageFiles(pattern, how))
    hosts.see_stored_files()
    return damaged


@dataclass(frozen=True, repr=False)
class Corrupt(Fault):
    """Damage the stored files that match `path`, for good. Their dates stay as they were.

    "truncate" cuts off the second half, "zeros" blanks it, and "flip" turns one bit in the middle.
    """

    path: str
    how: str = "truncate"

    def __post_init__(self) -> None:
        require_text("path", self.path)
        require_one_of("how", self.how, DAMAGES)
        glob_pattern(self.path)

    def apply(self, context: FaultContext) -> None:
        damaged = set(damage(context, glob_pattern(self.path), self.how))
        if not damaged:
            raise context.target.missed("no file that matches holds anything to damage")

        def reads_the_damage(call: FileCall) -> bool:
            held = call.held
            is_damaged = held.path in damaged
            if held.op != "open" or held.truncating:
                damaged.difference_update((held.path, held.target))
            if held.op == "rename" and is_damaged:
                damaged.add(held.target)
            return is_damaged and held.reading

        watch = FileWatch(ops=("open", "rename", "unlink"), glob=self.path)
        context.interceptions.append(Interception(watch, reads_the_damage))
