"""The quick tier: `FileError` applied to pyfakefs, with no cluster."""

import contextlib
import errno
import re
from collections.abc import Iterator
from typing import Any

from slurmfault._base.errors import FaultNeverFired, UsageError
from slurmfault._base.validate import require_flag
from slurmfault._plugin.fakefs.calls import intercepted
from slurmfault._protocol.paths import WORK
from slurmfault._timeline.interception import selects
from slurmfault._timeline.watches import glob_pattern
from slurmfault.faults import FileError
from slurmfault.faults._files import operations

__all__ = ["FaultFs", "Rule", "faulty_filesystem", "verified"]


class Rule:
    """A `FileError` that is in force, with its counts."""

    def __init__(self, fault: FileError, required: bool) -> None:
        self.fault = fault
        self.required = required
        self.errno: int = getattr(errno, str(fault.errno), 0)
        if not self.errno:
            raise UsageError(f"This machine has no {fault.errno}. Use fault_cluster for it.")
        self._path = re.compile(glob_pattern(fault.path or "**"))
        self.calls = 0
        self.hits = 0
        self.is_healed = False

    def fails(self, op: str, paths: list[str]) -> bool:
        is_covered = op in operations(self.fault.op) and any(map(self._path.fullmatch, paths))
        if self.is_healed or not is_covered:
            return False
        self.calls += 1
        is_hit = selects(self.calls, self.fault.nth, self.fault.times)
        self.hits += is_hit
        return is_hit


class FakeInjection:
    """A fault that was handed to `FaultFs.inject`."""

    #: Always true: without triggers, a fault is in force at once.
    fired = True

    def __init__(self, rule: Rule) -> None:
        self._rule = rule

    @property
    def hits(self) -> int:
        """How many calls it has failed."""
        return self._rule.hits

    def heal(self) -> None:
        """End the fault. Safe to call again."""
        self._rule.is_healed = True


class FaultFs:
    """A filesystem in memory, in place of the real one, whose calls can be made to fail."""

    def __init__(self, fs: Any, rules: list[Rule]) -> None:
        #: pyfakefs's `FakeFilesystem`, for such as `add_real_file`.
        self.fs = fs
        self._rules = rules

    def inject(self, fault: FileError, *, required: bool = True) -> FakeInjection:
        """Apply `fault` from now on. If it is `required` and no call meets it, the test fails."""
        __tracebackhide__ = True
        require_flag("required", required)
        if not isinstance(fault, FileError):
            raise UsageError(f"fault_fs takes only a FileError. Use fault_cluster for {fault!r}.")
        if fault.node is not None:
            raise UsageError(f"fault_fs has no nodes. Leave node= out of {fault!r}.")
        self._rules.append(Rule(fault, required))
        return FakeInjection(self._rules[-1])


@contextlib.contextmanager
def verified(rules: list[Rule]) -> Iterator[None]:
    """Surrounds a test's body, and fails it if a required fault had no effect."""
    __tracebackhide__ = True
    try:
        yield
    finally:  # pytest's report and other fixtures use files too
        for rule in rules:
            rule.is_healed = True
    for rule in rules:
        if rule.required and not rule.hits:
            raise FaultNeverFired(
                f"{rule.fault!r} failed no call: {rule.calls} matched it.\n"
                "  Check its settings against what the code does, or pass required=False."
            )


@contextlib.contextmanager
def faulty_filesystem(rules: list[Rule] | None = None) -> Iterator[FaultFs]:
    """Start in an empty directory that has the same path as a cluster's working directory.

    The faults that are injected are added to `rules`, for `verified`.
    """
    in_force = [] if rules is None else rules

    def errno_for(op: str, paths: list[str]) -> int:
        # As in the cluster, a call that one fault has failed does not reach a later one.
        return next((rule.errno for rule in in_force if rule.fails(op, paths)), 0)

    with intercepted(errno_for) as fs:
        fs.create_dir(WORK)
        fs.cwd = WORK
        try:
            yield FaultFs(fs, in_force)
        finally:
            in_force.clear()
