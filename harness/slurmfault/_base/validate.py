"""Argument checks that refuse a value by name and say what would do."""

import difflib
import math
from collections.abc import Iterable

from slurmfault._base.errors import UsageError

_MOST_CHOICES_LISTED = 24
_MOST_SECONDS = 10**9


def require_one_of(name: str, value: object, choices: Iterable[str]) -> None:
    options = list(choices)
    if value in options:
        return
    message = f"Unknown {name} {value!r}."
    folded = {option.lower(): option for option in options}
    for nearest in difflib.get_close_matches(str(value).lower(), folded, n=1):
        message += f" Did you mean {folded[nearest]!r}?"
    if len(options) <= _MOST_CHOICES_LISTED:
        message += f" Choose from: {', '.join(options)}."
    else:
        message += f" Examples: {', '.join(options[:5])}."
    raise UsageError(message)


def require_count(name: str, value: object, *, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise UsageError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def require_seconds(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise UsageError(f"{name} must be a number of seconds above 0, not {value!r}.")
    if value > _MOST_SECONDS:
        raise UsageError(f"{name} may be {_MOST_SECONDS:,} seconds at most. Give a smaller number.")


def require_text(name: str, value: object) -> None:
    if not isinstance(value, str) or not value or "\0" in value:
        raise UsageError(f"{name} must be a non-empty string without NUL, not {value!r}.")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise UsageError(f"{name} must be True or False, not {value!r}.")


def require_number(name: str, value: object, *, above: float, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not above < value <= most:
        raise UsageError(f"{name} must be a number above {above}, up to {most}, not {value!r}.")
