"""Wait for work in other threads without going deaf to Ctrl-C."""

from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

_T = TypeVar("_T")


def as_done(futures: Iterable[Future[_T]]) -> Iterator[_T]:
    """Ctrl-C may reach another thread, and Python acts on it only when this one wakes."""
    pending = set(futures)
    while pending:
        done, pending = wait(pending, timeout=0.5, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in done)
