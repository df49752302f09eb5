"""Slurm's short form for lists of names, such as gpu[01-04,7],login."""

import itertools
import math
import re
from collections.abc import Iterable

from slurmfault._base.errors import UsageError
from slurmfault._site.limits import LONGEST_NAME, MOST_NODES

_ENTRY = re.compile(r"(?:[^,\s\[\]]|\[[^][]*\])+")
_NUMBERED = re.compile(r"(.*?)(\d{1,18})", re.ASCII)
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18}))?", re.ASCII)


def expand(hostlist: str) -> tuple[str, ...]:
    """The names, in order. Raises `UsageError` for a list that Slurm would not take."""
    if _ENTRY.sub("", hostlist).strip(", \t"):
        raise UsageError(f"{hostlist[:80]!r} has a stray bracket. Write a list as in gpu[01-04,7].")
    names: list[str] = []
    for entry in _ENTRY.findall(hostlist):
        parts = re.split(r"\[([^]]*)\]", entry)
        if sum(map(len, parts[::2])) + len(parts) // 2 > LONGEST_NAME:
            raise UsageError(f"{entry[:80]!r} gives names of more than {LONGEST_NAME} characters.")
        brackets = [_ranges(part) for part in parts[1::2]]
        count = math.prod(sum(len(numbers) for numbers, _ in each) for each in brackets)
        if len(names) + count > MOST_NODES:
            raise UsageError(
                f"{hostlist[:80]!r} names more than {MOST_NODES:,} nodes, which is Slurm's limit."
            )
        choices = [[part] for part in parts]
        choices[1::2] = (
            [f"{n:0{width}}" for numbers, width in each for n in numbers] for each in brackets
        )
        names += map("".join, itertools.product(*choices))
    return tuple(names)


def _ranges(text: str) -> list[tuple[range, int]]:
    """The numbers between two brackets, each with the least count of its digits."""
    found = []
    for each in text.split(","):
        match = _RANGE.fullmatch(each.strip())
        low, high = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not match or not 0 <= high - low < MOST_NODES:
            raise UsageError(
                f"[{text[:80]}] is no list of up to {MOST_NODES:,} numbers, such as [01-04,7]."
            )
        found.append((range(low, high + 1), len(match[1])))
    return found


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
