"""Put our functions in the place of PyTorch's."""

from __future__ import annotations

import functools
from typing import Any, Callable

Function = Callable[..., Any]


def replace(*owners: Any, **values: Any) -> None:
    """Each function is an object of its own under each name, or torch._dynamo would not import."""
    for name, value in values.items():
        own = _copy(value, name) if callable(value) and not isinstance(value, type) else value
        for owner in owners:
            setattr(owner, name, own)


def _copy(function: Function, name: str) -> Function:
    def copy(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    copy.__name__ = copy.__qualname__ = name
    return copy


def around(owner: Any, name: str, function: Function) -> Function:
    """`function` gets the original before its other arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(original, *args, **kwargs)

    setattr(owner, name, wrapper)
    return wrapper


def nothing(*_: Any, **__: Any) -> None:
    pass
