"""Slurm's short form for lists of names, such as gpu[01-04,7],login."""

import itertools
import re
from collections.abc import Iterable, Iterator

from slurmfault._base.errors import UsageError

_MOST_NAMES = 1_000_000
_ENTRY = re.compile(r"(?:[^,\s\[\]]|\[[^][]*\])+")
_NUMBERED = re.compile(r"(.*?)(\d{1,18})", re.ASCII)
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


def compress(names: Iterable[str]) -> str:
    """The short form of the names, which `expand` turns back into them in sorted order."""
    numbered: dict[tuple[str, int], set[int]] = {}
    plain: list[str] = []
    parsed = [(name, _NUMBERED.fullmatch(name)) for name in names]
    padded = {(m[1], len(m[2])) for _, m in parsed if m and len(m[2]) > 1 and m[2][0] == "0"}
    for name, match in parsed:
        if match:
            width = len(match[2]) if (match[1], len(match[2])) in padded else 0
            numbered.setdefault((match[1], width), set()).add(int(match[2]))
        else:
            plain.append(name)
    for (prefix, width), numbers in numbered.items():
        runs = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
        ends = ((run[0][1], run[-1][1]) for run in (list(group) for _, group in runs))
        ranges = ",".join("-".join(f"{n:0{width}}" for n in dict.fromkeys(end)) for end in ends)
        plain.append(f"{prefix}[{ranges}]" if len(numbers) > 1 else prefix + ranges)
    return ",".join(sorted(set(plain)))
