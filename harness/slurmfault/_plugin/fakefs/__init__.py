"""The quick tier: `FileError` applied to pyfakefs, with no cluster."""

import contextlib
import errno
import re
from collections.abc import Iterator
from typing import Any

from slurmfault._base.errors import FaultNeverFired, UsageError
from slurmfault._base.validate import require_flag
from slurmfault._hosts.hosts import WORK
from slurmfault._plugin.fakefs.calls import intercepted
from slurmfault._timeline.calls import glob_pattern
from slurmfault._timeline.fault import selects
from slurmfault.faults import FileError

__all__ = ["FaultFs", "faulty_filesystem"]


class FakeInjection:
    """A fault that was handed to `FaultFs.inject`."""

    #: Always true: without triggers, a fault is in force at once.
    fired = True

    def __init__(self, fault: FileError, required: bool) -> None:
        self._fault = fault
        self._required = required
        self._number: int = getattr(errno, str(fault.errno), 0)
        if not self._number:
            raise UsageError(f"This machine has no {fault.errno}. Use fault_cluster for it.")
        self._path = re.compile(glob_pattern(fault.path or "**"))
        self._calls = 0
        self._healed = False
        #: How many calls it has failed.
        self.hits = 0

    def heal(self) -> None:
        """End the fault. Safe to call again."""
        self._healed = True

    def _fails(self, op: str, paths: list[str]) -> bool:
        if self._healed or op not in self._fault._ops or not any(map(self._path.fullmatch, paths)):
            return False
        self._calls += 1
        is_hit = selects(self._calls, self._fault.nth, self._fault.times)
        self.hits += is_hit
        return is_hit


class FaultFs:
    """A filesystem in memory, in place of the real one, whose calls can be made to fail."""

    #: pyfakefs's `FakeFilesystem`, for such as `add_real_file`.
    fs: Any

    def __init__(self) -> None:
        self._injections: list[FakeInjection] = []

    def inject(self, fault: FileError, *, required: bool = True) -> FakeInjection:
        """Apply `fault` from now on. If it is `required` and no call meets it, the test fails."""
        __tracebackhide__ = True
        require_flag("required", required)
        if not isinstance(fault, FileError):
            raise UsageError(f"fault_fs takes only a FileError. Use fault_cluster for {fault!r}.")
        if fault.node is not None:
            raise UsageError(f"fault_fs has no nodes. Leave node= out of {fault!r}.")
        self._injections.append(FakeInjection(fault, required))
        return self._injections[-1]

    def _judge(self, op: str, paths: list[str]) -> int:
        # As in the cluster, a call that one fault has failed does not reach a later one.
        return next((each._number for each in self._injections if each._fails(op, paths)), 0)

    @contextlib.contextmanager
    def _testing(self) -> Iterator[None]:
        """Surrounds a test's body, and fails it if a required fault had no effect."""
        __tracebackhide__ = True
        try:
            yield
        finally:  # pytest's report and other fixtures use files too
            for injection in self._injections:
                injection.heal()
        for injection in self._injections:
            if injection._required and not injection.hits:
                raise FaultNeverFired(
                    f"{injection._fault!r} failed no call: {injection._calls} matched it.\n"
                    "  Check its settings against what the code does, or pass required=False."
                )


@contextlib.contextmanager
def faulty_filesystem() -> Iterator[FaultFs]:
    """Start in an empty directory that has the same path as a cluster's working directory."""
    faulty = FaultFs()
    with intercepted(faulty._judge) as faulty.fs:
        faulty.fs.create_dir(WORK)
        faulty.fs.cwd = WORK
        try:
            yield faulty
        finally:
            faulty._injections.clear()
