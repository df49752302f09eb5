"""Slurm's short form for lists of names, such as gpu[01-04,7],login."""

import itertools
import re
from collections.abc import Iterator

from slurmfault._base.errors import UsageError

_MOST_NAMES = 1_000_000
_ENTRY = re.compile(r"(?:[^,\s\[\]]|\[[^][]*\])+")
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18}))?", re.ASCII)


def expand(hostlist: str) -> tuple[str, ...]:
    """The names, in order. Raises `UsageError` for a list that Slurm would not take."""
    names = tuple(itertools.islice(_names(hostlist), _MOST_NAMES + 1))
    if len(names) > _MOST_NAMES:
        raise UsageError(f"{hostlist[:80]!r} names more than {_MOST_NAMES:,} nodes.")
    return names


def _names(hostlist: str) -> Iterator[str]:
    if _ENTRY.sub("", hostlist).strip(", \t"):
        raise UsageError(f"{hostlist[:80]!r} has a stray bracket. Write a list as in gpu[01-04,7].")
    for entry in _ENTRY.findall(hostlist):
        parts = re.split(r"\[([^]]*)\]", entry)
        choices = [_numbers(part) if index % 2 else [part] for index, part in enumerate(parts)]
        yield from map("".join, itertools.product(*choices))


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for each in ranges.split(","):
        match = _RANGE.fullmatch(each.strip())
        low, high = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not match or not 0 <= high - low < _MOST_NAMES - len(numbers):
            raise UsageError(
                f"[{ranges[:80]}] is no list of up to {_MOST_NAMES:,} numbers, such as [01-04,7]."
            )
        numbers += (str(number).zfill(len(match[1])) for number in range(low, high + 1))
    return numbers
