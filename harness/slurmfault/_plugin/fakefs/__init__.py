"""The quick tier: `FileError` applied to pyfakefs, with no cluster."""

import contextlib
import errno
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from types import MethodType
from typing import Any

from slurmfault._base.errors import FaultNeverFired, UsageError
from slurmfault._base.validate import require_flag
from slurmfault._plugin.fakefs.calls import intercepted
from slurmfault._plugin.fakefs.guard import Guard
from slurmfault._protocol.paths import WORK
from slurmfault._timeline.interception import selects
from slurmfault._timeline.watches import glob_pattern
from slurmfault.faults import FileError
from slurmfault.faults._files import operations

__all__ = ["FaultFs", "Rule", "faulty_filesystem", "guarded", "verified"]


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

    def __init__(self, fs: Any, rules: list[Rule], guard: Guard) -> None:
        #: pyfakefs's `FakeFilesystem`, for such as `add_real_file`.
        self.fs = fs
        self._rules, self._guard = rules, guard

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


def guarded(faulty: FaultFs, function: Callable[..., Any]) -> Callable[..., Any]:
    """A test or a fixture, made unable to change real files."""
    call = faulty._guard.call  # noqa: SLF001 (a public name would be part of the API)
    if inspect.ismethod(function):
        return MethodType(guarded(faulty, function.__func__), function.__self__)

    @functools.wraps(function)
    def plain(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return call(function, *arguments, **options)

    @functools.wraps(function)
    def in_steps(*arguments: Any, **options: Any) -> Iterator[Any]:
        __tracebackhide__ = True
        steps, end = function(*arguments, **options), object()
        while (value := call(next, steps, end)) is not end:
            yield value

    return in_steps if inspect.isgeneratorfunction(function) else plain


@contextlib.contextmanager
def verified(faulty: FaultFs) -> Iterator[None]:
    """Surrounds a test's body, and fails it if a fault had no effect or could not have one."""
    __tracebackhide__ = True
    rules, guard = faulty._rules, faulty._guard  # noqa: SLF001
    try:
        yield
    except Exception:
        guard.verify(has_faults=bool(rules))  # which would explain it
        raise
    finally:  # pytest's report and other fixtures use files too
        for rule in rules:
            rule.is_healed = True
    guard.verify(has_faults=bool(rules))
    for rule in rules:
        if rule.required and not rule.hits:
            raise FaultNeverFired(
                f"{rule.fault!r} failed no call: {rule.calls} matched it.\n"
                "  Check its settings against what the code does, or pass required=False."
            )


@contextlib.contextmanager
def faulty_filesystem(writable: Sequence[str] = ()) -> Iterator[FaultFs]:
    """Start in an empty directory that has the same path as a cluster's working directory.

    `writable` are real folders that even `guarded` code may change.
    """
    in_force: list[Rule] = []

    def errno_for(op: str, paths: list[str]) -> int:
        # As in the cluster, a call that one fault has failed does not reach a later one.
        return next((rule.errno for rule in in_force if rule.fails(op, paths)), 0)

    guard = Guard(lambda: not all(rule.is_healed for rule in in_force), writable)
    with contextlib.closing(guard), intercepted(errno_for) as fs, guard.around(fs):
        fs.create_dir(WORK)
        fs.cwd = WORK
        try:
            yield FaultFs(fs, in_force, guard)
        finally:
            in_force.clear()
