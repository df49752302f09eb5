"""Faults that leave the shared filesystem no room."""

from dataclasses import dataclass, replace

from slurmfault._base.validate import require_count, require_flag
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.events import FileCall
from slurmfault._timeline.interception import Interception
from slurmfault._timeline.watches import FREE
from slurmfault.faults._errnos import ERRNOS
from slurmfault.faults._files import OnFiles

_FOLDER_BYTES = 4096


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
        self.free, self.is_full = self.free + size, self.is_full and not size


@dataclass(frozen=True, repr=False, kw_only=True)
class DiskFull(OnFiles):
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
class FileQuota(OnFiles):
    """Refuse new files, folders and symbolic links with EDQUOT, after `free_files` more.

    Files that exist can still grow. Deleting or replacing one makes room for another.
    """

    free_files: int = 0

    def __post_init__(self) -> None:
        require_count("free_files", self.free_files, least=0)
        super().__post_init__()

    def apply(self, context: FaultContext) -> None:
        free = self.free_files

        def act(call: FileCall) -> bool:
            nonlocal free
            held = call.held
            free += held.files
            is_new = held.creating or held.op in ("mkdir", "symlink")
            if not is_new or self.node not in (None, call.host.name):
                return False
            if free:
                free -= 1
                return False
            call.errno = ERRNOS["EDQUOT"]
            return True

        watch = replace(self._watch(context, ("open", "mkdir", "symlink", FREE)), host=None)
        context.interceptions.append(Interception(watch, act))
