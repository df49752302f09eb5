"""Decide whether a row that holds one of a rule's phrases is evidence, given its neighbours."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice, takewhile

from slurmfault._base.text import printable
from slurmfault._signatures.cleanup import decode_row, message_of
from slurmfault._signatures.source import LONGEST_ROW

ROWS_BEFORE = 14
ROWS_AFTER = 4

_NEAR_BEFORE = 7
_NEAR_AFTER = 2
_WRAPPED_ROWS = 3
_WRAPPED_CHARACTERS = 240
_NARROWEST, _GUTTER = 40, 14
_SHORT_PHRASE = 10
_EXCERPT_LENGTH = 240

# A traceback or `set -x` shows code that mentions an error without having met it.
_SOURCE_CODE = re.compile(
    r"(?:\++ )?(?:(?:el)?if .*(?::|then)$|except\b.*:|raise \w+[(.]|assert |echo |e?grep "
    r"|print\(|logg(?:er|ing)\.\w+\(|#SBATCH)"
)
# A row like these is not the rest of the one above it.
_STARTS_A_LINE = re.compile(
    r"[\w.]+(?:Error|Exception)(?:: |$)|File \"|Traceback |fatal error: |\[ *\d+\.\d+\] "
    r"|\[?20\d\d-\d\d-\d\d[T ]\d\d:[\d:.,]+\]? (?:DEBUG|INFO|WARN|ERROR|error:)"
    r"|(?:s(?:run|batch|alloc)|slurmstepd\S*|-?bash|\S+\.sh|/\S+/slurm_script): "
)
_OPENS_A_MESSAGE = re.compile(r"[A-Z][a-z]+ |[A-Z]{3,}\b|\*|(?:\S+ ){0,2}\S+: ")
_BREAKS_OFF = re.compile(r"[-:;,]$")
_HEDGES = re.compile(
    r"(?i)\b(?:if|when|whether|unless|in case of|may|might|could(?! not)|avoid|prevent|fix\w*"
    r"|info|debug|ignor\w*)\b|warn\w*"
)
_ENDS_A_MESSAGE = re.compile(r"(?i:memory|error|!)$|: \d+$")
_ENDS_IN_A_WORD = re.compile(r" [a-z]{5,}$")
_OPENS_A_SENTENCE = re.compile(r"[A-Z][a-z]+ [a-z]+ [a-z]")
_ENDS_A_SENTENCE = re.compile(r" [a-z]{3,}\.$")
_SPACES_OUTSIDE_SETS = re.compile(r"(\\.|\[(?:\\.|[^\]\\])*\])| +[*+?]?")


@dataclass(frozen=True, eq=False)
class Rule:
    """One way in which a log shows a signature. docs/diagnose.md describes each field."""

    signature: str
    phrases: tuple[str, ...]
    until: tuple[str, ...]
    tentative: bool
    final: bool
    repeated: bool
    line: str | None
    unless: str | None
    near: str | None
    unless_near: str | None
    around: str | None
    before: str | None

    @property
    def weight(self) -> int:
        """Of a signature's rules that one row satisfies, the heaviest counts."""
        return self.final - self.tentative

    def accepts(self, place: "RowInContext", phrase: str) -> bool:
        return (
            place.holds(phrase)
            and (self.line is None or place.matches(pattern(self.line)))
            and not _SOURCE_CODE.match(place.text)
            and (self.unless is None or not place.is_ruled_out(pattern(self.unless)))
            and (self.near is None or place.is_near(pattern(self.near), phrase))
            and (self.unless_near is None or not place.is_near(pattern(self.unless_near), phrase))
            and (self.around is None or place.has_around(pattern(self.around)))
        )


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compile a rule's expression. A space also matches none, since wrapping swallows it."""
    spaced = _SPACES_OUTSIDE_SETS.sub(lambda match: match[1] or r"\s{0,16}", source)
    return re.compile(spaced, re.IGNORECASE | re.MULTILINE)


@cache
def _phrase_pattern(phrase: str, *, wrapped: bool = False) -> re.Pattern[str]:
    words = re.findall(r"[A-Za-z0-9]+", phrase)
    source = ("[^a-z0-9]*" if wrapped else "[^a-z0-9]+").join(words)
    if len("".join(words)) < _SHORT_PHRASE:
        source = r"(?:(?<![a-z])|(?<=\\[nt]))" + source
    if source[-1].isdigit():
        source += "(?![0-9])"
    return re.compile(source, re.IGNORECASE)


class RowInContext:
    """One row of a log, with the rows around it."""

    def __init__(self, rows: Sequence[bytes], index: int) -> None:
        self._row = rows[index]
        self._before = rows[max(0, index - ROWS_BEFORE) : index][::-1]
        self._after = rows[index + 1 : index + 1 + ROWS_AFTER]
        self.text = message_of(self._row)

    def holds(self, phrase: str) -> bool:
        """Whether the phrase's words start in this row."""
        return bool(_phrase_pattern(phrase).search(self.text)) or self._wraps(phrase)

    def matches(self, expression: re.Pattern[str]) -> bool:
        """Whether the row matches, alone or as a piece of a wrapped line."""
        if expression.search(self.text):
            return True
        return self._matches_between(expression, *self._wrapped_neighbours)

    def is_ruled_out(self, expression: re.Pattern[str]) -> bool:
        """As `matches`. An "if" or a "warning" above says nothing of a message of its own."""
        if expression.search(self.text):
            return True
        before, after = self._wrapped_neighbours
        if _OPENS_A_MESSAGE.match(self.text) and not _BREAKS_OFF.search(before):
            before = _HEDGES.sub("", before)
        return self._matches_between(expression, before, after)

    def _matches_between(self, expression: re.Pattern[str], before: str, after: str) -> bool:
        joined = before + self.text + after
        start, end = len(before), len(before) + len(self.text)
        position = 0
        while (match := expression.search(joined, position)) and match.start() < end:
            if match.end() > start:
                return True
            position = max(match.end(), position + 1)
        return False

    def is_near(self, expression: re.Pattern[str], phrase: str) -> bool:
        """Whether this row or one of the same message matches."""
        before = _same_message(self._before, phrase, _NEAR_BEFORE)
        rows = [*reversed(before), self.text, *_same_message(self._after, phrase, _NEAR_AFTER)]
        return any(expression.search(joint.join(rows)) for joint in ("\n", ""))

    def has_around(self, expression: re.Pattern[str]) -> bool:
        """Whether this row or any that it was given as context matches."""
        rows = map(message_of, [*reversed(self._before), self._row, *self._after])
        return bool(expression.search("\n".join(rows)))

    def excerpt(self, phrase: str) -> str:
        """Return the row, safe to print, cut down to the part around the phrase."""
        text = decode_row(self._row).strip()
        if self._after and len(self._row) == LONGEST_ROW:
            text = decode_row(self._row + self._after[0]).strip()
        elif self._after and not _phrase_pattern(phrase).search(self.text):
            text += " " + message_of(self._after[0])
        match = _phrase_pattern(phrase, wrapped=True).search(text)
        wanted = (match.start() if match else len(text)) - _EXCERPT_LENGTH // 2
        start = max(0, min(wanted, len(text) - _EXCERPT_LENGTH))
        end = start + _EXCERPT_LENGTH
        return printable("..." * (start > 0) + text[start:end] + "..." * (end < len(text)))

    def _wraps(self, phrase: str) -> bool:
        rest = map(message_of, self._after[:_WRAPPED_ROWS])
        joined = self.text + "".join(takewhile(lambda row: not _STARTS_A_LINE.match(row), rest))
        matches = _phrase_pattern(phrase, wrapped=True).finditer(joined)
        return any(match.start() < len(self.text) < match.end() for match in matches)

    @cached_property
    def _wrapped_neighbours(self) -> tuple[str, str]:
        before = after = ""
        later = earlier = self.text
        for text in map(message_of, self._before[:_WRAPPED_ROWS]):
            if not _may_go_on(text, later):
                break
            before, later = text + before, text
        for text in map(message_of, self._after[:_WRAPPED_ROWS]):
            if not _may_go_on(earlier, text):
                break
            after, earlier = after + text, text
        return before[-_WRAPPED_CHARACTERS:], after[:_WRAPPED_CHARACTERS]


def _may_go_on(row: str, rest: str) -> bool:
    """A line is wrapped only where it has no room left, and its rest is no wider."""
    if _ENDS_A_SENTENCE.search(row) or (_ENDS_A_MESSAGE.search(row) and rest[:1].isupper()):
        return False
    if _ENDS_IN_A_WORD.search(row) and _OPENS_A_SENTENCE.match(rest):
        return False
    if not (row and rest):  # some pastes are double spaced
        return not _STARTS_A_LINE.match(rest)
    width = len(row) + 1 + len(rest.split(maxsplit=1)[0])
    return width >= max(_NARROWEST, len(rest) - _GUTTER) and not _STARTS_A_LINE.match(rest)


def _same_message(rows: Iterable[bytes], phrase: str, most: int) -> list[str]:
    """Take rows up to the edge of a traceback, or to another error with the same phrase."""
    taken = []
    for text in islice(filter(None, map(message_of, rows)), most):
        if "Traceback (most recent" in text or _phrase_pattern(phrase).search(text):
            break
        taken.append(text)
    return taken
