"""Count the evidence for each signature in one log."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from slurmfault._signatures.catalog import Advice, Catalog, built_in, with_site_entries
from slurmfault._signatures.cleanup import normalize
from slurmfault._signatures.course import Course
from slurmfault._signatures.last_error import LastError, last_error
from slurmfault._signatures.rules import RowInContext, Rule
from slurmfault._signatures.search import PhraseSearch, Window, windows

_OPENING_ROWS = 100


@dataclass
class Evidence:
    """Where a rule first and last matched, on how many lines, and the advice for that wording."""

    row: int
    line: int
    excerpt: str
    count: int = 0
    advice: Advice | None = None
    last_row: int = 0
    last_line: int = 0
    is_final: bool = False


@dataclass(frozen=True)
class Reading:
    """What one pass over a log gave."""

    evidence: dict[Rule, Evidence]
    """The rules that matched and were not resolved later."""
    course: Course
    last_error: LastError | None
    rows: int
    sample: str
    """Its start and its end, which tell what programs ran."""


class Matcher:
    """A catalog, ready to be run over logs."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._shows: dict[str, list[Rule]] = defaultdict(list)
        self._resolves: dict[str, list[Rule]] = defaultdict(list)
        for signature in catalog.values():
            for rule in signature.rules:
                for phrase in rule.phrases:
                    self._shows[phrase].append(rule)
                for phrase in rule.until:
                    self._resolves[phrase].append(rule)
        spellings = defaultdict(list)
        for phrase in {**self._shows, **self._resolves}:
            spellings[normalize(phrase.encode())].append(phrase)
        self._spellings = list(spellings.values())
        self._search = PhraseSearch(list(spellings))

    def read(self, blocks: Iterable[bytes]) -> Reading:
        found: dict[Rule, Evidence] = {}
        last_lines: dict[str, int] = {}
        course, scratch, opening = Course(), self._search.scratch(), list[bytes]()
        for window in windows(blocks):
            if window.first_row < _OPENING_ROWS:
                opening[window.first_row :] = window.rows[: _OPENING_ROWS - window.first_row]
            has_evidence = False
            for row, indices in self._search.hits(window, scratch):
                place = RowInContext(window.rows, row)
                shown, resolved = self._judge(place, indices)
                for rule, phrase in shown:
                    if rule not in found:
                        found[rule] = self._first(rule, phrase, window, row, place)
                    known, line = found[rule], window.line_numbers[row]
                    known.last_row, known.last_line = window.first_row + row, line
                    known.count += last_lines.get(rule.signature) != line
                    last_lines[rule.signature], has_evidence = line, True
                for rule in resolved:
                    found.pop(rule, None)
            if found or window.is_last:
                course.read(window, closely=has_evidence or window.is_last)
        sample = b"\n".join([*opening, *window.rows]).decode(errors="replace")
        return Reading(found, course, last_error(window), window.first_row + window.size, sample)

    def _first(
        self, rule: Rule, phrase: str, window: Window, row: int, place: RowInContext
    ) -> Evidence:
        return Evidence(
            row=window.first_row + row,
            line=window.line_numbers[row],
            excerpt=place.excerpt(phrase),
            advice=self.catalog[rule.signature].advice_for(place),
            is_final=rule.final,
        )

    def _judge(
        self, place: RowInContext, indices: tuple[int, ...]
    ) -> tuple[list[tuple[Rule, str]], list[Rule]]:
        """The rules that a row shows, each with its phrase, and those that it resolves."""
        shown: dict[str, tuple[Rule, str]] = {}
        resolved: list[Rule] = []
        for phrase in (phrase for index in indices for phrase in self._spellings[index]):
            for rule in self._shows.get(phrase, ()):
                known = shown.get(rule.signature)
                if not (known and known[0].weight >= rule.weight) and rule.accepts(place, phrase):
                    shown[rule.signature] = rule, phrase
            if phrase in self._resolves and place.holds(phrase):
                resolved += self._resolves[phrase]
        certain = {name for name, (rule, _) in shown.items() if not rule.tentative}
        overridden = {other for name in certain for other in self.catalog[name].overrides}
        for name in (name for name in shown if self.catalog[name].catch_all):
            if any(name != other and name not in self.catalog[other].follows for other in certain):
                overridden.add(name)
        return [match for name, match in shown.items() if name not in overridden], resolved


@cache
def built_in_matcher() -> Matcher:
    return Matcher(built_in())


@cache
def site_matcher(files: tuple[str, ...]) -> Matcher:
    """Read the files once, so that a test which changes directory keeps their entries."""
    return Matcher(with_site_entries(files)) if files else built_in_matcher()
