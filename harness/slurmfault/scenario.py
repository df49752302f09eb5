"""The role that a test plays in a scenario. Each is a decorator, used bare or called.

Signatures that a role names are checked against the real output of the test's jobs and commands.
They may be built in, or come from a catalog file that SLURMFAULT_CATALOG names.
"""

from collections.abc import Callable
from typing import Any, TypeVar, overload

import pytest

from slurmfault._base.validate import require_one_of
from slurmfault._signatures import site_signature_ids

__all__ = ["control", "mitigation", "non_fix", "reproduces"]

_Test = TypeVar("_Test", bound=Callable[..., Any])


class _Role:
    def __init__(self, name: str) -> None:
        self._name = name

    @overload
    def __call__(self, test: _Test, /) -> _Test: ...

    @overload
    def __call__(self, *signatures: str) -> pytest.MarkDecorator: ...

    def __call__(self, *given: Any) -> Any:
        __tracebackhide__ = True
        if len(given) == 1 and callable(given[0]):
            return self()(given[0])
        for signature in given:
            require_one_of("signature", signature, site_signature_ids())
        return pytest.mark.slurmfault_role(self._name, *given)


control = _Role("control")
"""Without the fault or the mistake, the job passes. A signature named here must be absent."""

reproduces = _Role("reproduces")
"""With it, the job fails in the documented way. A signature named here must appear."""

mitigation = _Role("mitigation")
"""With the same fault and the fix, the result is right. A signature named here must be absent."""

non_fix = _Role("non_fix")
"""A popular fix that does not work. A signature named here must appear."""
