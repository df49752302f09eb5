"""Compare two texts that may differ by rounding, or in lines that do not matter."""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from slurmfault._trials.run import File

_NUMBER = re.compile(r"((?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?(?!\w|\.\d))")
_LARGEST_ROUNDING = 1e-3
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
# Without spaces, so that a report never breaks one across lines.
_DATES = (
    rf"\d{{4}}[-/]\d\d[-/]\d\d(?:[T\s_]{_CLOCK})?",
    rf"(?:\w{{3}},?\s+){{1,2}}\d\d?\s(?:\w{{3}}\s\d{{4}}\s)?{_CLOCK}(?:\s[A-Z]+)*(?:\s\d{{4}})?",
    rf"\d\d[/.]\d\d[/.]\d{{2,4}}\s{_CLOCK}",
    _CLOCK,
    r"\b[12]\d{9}(?:\.\d+|\d{9})?\b",
)


@dataclass(frozen=True)
class Tolerance:
    """`--tolerance` and `--ignore`."""

    share: float = 0
    ignore: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.share or self.ignore)

    def lines(self, text: str) -> list[str]:
        """Those that count."""
        lines = text.splitlines()
        for pattern in map(re.compile, self.ignore):
            if "only" in pattern.groupindex:
                lines = [pattern.sub(_without_group, line) for line in lines]
            else:
                lines = [line for line in lines if not pattern.search(line)]
        return lines

    def distance(self, found: str, expected: str, *, ordered: bool = True) -> float:
        """The largest relative difference of two numbers. Infinite if anything else differs."""
        ours, theirs = (self.lines(text) for text in (found, expected))
        if len(ours) != len(theirs):
            return math.inf
        pairs = zip(*(each if ordered else sorted(each) for each in (ours, theirs)), strict=True)
        return max((_distance(a, b) for a, b in pairs if a != b), default=0)

    def between(self, found: File, expected: File, *, ordered: bool = True) -> float:
        """As `distance`, for files, whose floats may be apart from their texts."""
        if found.text is None or expected.text is None:
            return math.inf
        texts = self.distance(found.text, expected.text, ordered=ordered)
        return max(texts, _of_floats(found.numbers, expected.numbers))

    def suggestion(self, pairs: Sequence[tuple[File, File]]) -> str:
        """A sentence with the options under which each pair of files would agree, if any."""
        floats = max((_of_floats(a.numbers, b.numbers) for a, b in pairs), default=math.inf)
        pairs = [(a._replace(numbers=b""), b._replace(numbers=b"")) for a, b in pairs]
        for dates in ([], *([f"(?P<only>{date})"] for date in _DATES)):
            wider = replace(self, ignore=[*self.ignore, *dates])
            distance = max([floats, *(wider.between(*pair) for pair in pairs)])
            if distance > max(self.share, _LARGEST_ROUNDING):
                continue
            options = {"a date": f"--ignore={shlex.quote(dates[0])}"} if dates else {}
            if distance > self.share:
                options["rounding"] = f"--tolerance=1e{math.ceil(math.log10(distance)) + 1}"
            if options:
                verb = "differ" if len(options) > 1 else "differs"
                pasted = " ".join(options.values())
                return f"Only {' and '.join(options)} {verb}. If that is harmless, add {pasted}"
        return ""


def _without_group(found: re.Match[str]) -> str:
    if found["only"] is None:
        return found[0]
    before, after = (found.start(), found.start("only")), (found.end("only"), found.end())
    return found.string[slice(*before)] + found.string[slice(*after)]


def _distance(found: str, expected: str) -> float:
    ours, theirs = _NUMBER.split(found), _NUMBER.split(expected)
    # Columns are padded to the width of their numbers.
    if [word.split() for word in ours[::2]] != [word.split() for word in theirs[::2]]:
        return math.inf
    return max(map(_relative, ours[1::2], theirs[1::2]), default=0)


def _relative(found: str, expected: str) -> float:
    if found == expected:
        return 0
    if not re.search("[.eEdD]", found + expected):  # a count is never rounded
        return math.inf
    return _apart(*(float(re.sub("[dD]", "e", number)) for number in (found, expected)))


def _of_floats(found: bytes, expected: bytes) -> float:
    if len(found) != len(expected):
        return math.inf
    sides = (memoryview(each).cast("d") for each in (found, expected) if found != expected)
    pairs = ((a, b) for a, b in zip(*sides, strict=True) if a != b)
    return max((_apart(a, b) for a, b in pairs if not (math.isnan(a) and math.isnan(b))), default=0)


def _apart(a: float, b: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return math.inf
    return abs(a - b) / (max(abs(a), abs(b)) or 1)
