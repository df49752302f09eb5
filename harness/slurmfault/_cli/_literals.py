"""A fault or a trigger from the command line. The text is parsed, and never run."""

import ast
from collections.abc import Mapping
from typing import Any

from slurmfault import faults, when
from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_one_of
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.trigger import Trigger

# Rewrite takes a function, and the others are no faults.
_FAULTS = {
    n: getattr(faults, n) for n in faults.__all__ if n not in ("Context", "Fault", "Rewrite")
}
_TRIGGERS = {name: getattr(when, name) for name in when.__all__ if name.islower()}


def fault(text: str) -> Fault:
    made: Fault = _called("fault", text, _FAULTS, "faults.", 'FileError("ESTALE", path="*.lock")')
    return made


def trigger(text: str | None) -> Trigger | None:
    made: Trigger | None = None
    if text is not None:
        made = _called("trigger", text, _TRIGGERS, "when.", 'output("step 3")')
    return made


def _called(noun: str, text: str, known: Mapping[str, Any], prefix: str, example: str) -> Any:
    form = f"A {noun} is written as in a test, with literal arguments only: '{example}'."
    try:
        tree = ast.parse(text.strip().translate(str.maketrans("\u201c\u201d", '""')), mode="eval")
        call = tree.body if isinstance(tree.body, ast.Call) else ast.Call(tree.body, [], [])
        name = ast.unparse(call.func).removeprefix(prefix)
        if name == "Rewrite":
            raise UsageError("Rewrite takes a function, so only a test can inject it.")
        require_one_of(noun, name, known)
        arguments = [*map(ast.literal_eval, call.args)]
        options = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except UsageError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise UsageError(form) from None
    try:
        return known[name](*arguments, **options)
    except TypeError as error:
        raise UsageError(f"{error}. docs/faults.md has the arguments.") from None
