"""Count the evidence for each signature in one log."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from slurmfault._signatures.catalog import Catalog, built_in, with_site_entries
from slurmfault._signatures.cleanup import normalize
from slurmfault._signatures.flood import Flood
from slurmfault._signatures.rules import RowInContext, Rule
from slurmfault._signatures.search import Hit, PhraseSearch, Window, windows

# Judging a row costs far more than finding it. Once this many alike rows in a run have had
# one verdict, the rest get it unread. Rows are alike if they have the same letters, or the same
# phrases; the latter takes longer where those phrases could yet show something else.
_SETTLED_AFTER = 200
_AMBIGUOUS_SETTLED_AFTER = 2000
_MOST_REMEMBERED = 5000
# Preparing to count a flood costs as much as visiting some thousands of rows.
_MOST_FLOODS = 20


@dataclass
class Evidence:
    """Where a rule first matched, and on how many lines."""

    row: int
    line: int
    excerpt: str
    count: int = 0


class _Verdict(NamedTuple):
    shown: tuple[tuple[Rule, str], ...]
    resolved: tuple[Rule, ...]
    settles_after: int


class _VerdictCache:
    def __init__(self) -> None:
        self.settled: dict[Hashable, _Verdict] = {}
        self._runs: dict[Hashable, tuple[_Verdict, int]] = {}

    def note(self, key: Hashable, verdict: _Verdict, needed: int) -> None:
        last, length = self._runs.get(key, (verdict, 0))
        length = length + 1 if last == verdict else 1
        if len(self._runs) >= _MOST_REMEMBERED:
            self._runs.clear()
            self.settled.clear()
        self._runs[key] = verdict, length
        if length >= needed:
            self.settled[key] = verdict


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

    def evidence(self, blocks: Iterable[bytes]) -> dict[Rule, Evidence]:
        """Return the rules that matched and were not resolved later."""
        found: dict[Rule, Evidence] = {}
        last_lines: dict[str, int] = {}
        by_phrases, by_letters = _VerdictCache(), _VerdictCache()
        scratch = self._search.scratch()
        floods: dict[tuple[int, ...], Flood] = {}
        repeated: tuple[int, ...] = ()
        for window in windows(blocks):
            if repeated and (rows := floods[repeated].count(window)) is not None:
                for rule, _ in by_phrases.settled[repeated].shown:
                    found[rule].count += rows
                continue
            hits = self._search.hits(window, scratch)
            for row, phrases, end in hits:
                verdict = by_phrases.settled.get(phrases)
                if verdict is None:
                    letters = phrases, window.letters(end)
                    verdict = by_letters.settled.get(letters)
                    if verdict is None:
                        verdict = self._judge(RowInContext(window.rows, row), phrases)
                        by_letters.note(letters, verdict, _SETTLED_AFTER)
                        by_phrases.note(phrases, verdict, verdict.settles_after)
                shown, resolved, _ = verdict
                for rule, phrase in shown:
                    line = window.line_numbers[row]
                    if (known := found.get(rule)) is None:
                        excerpt = RowInContext(window.rows, row).excerpt(phrase)
                        known = found[rule] = Evidence(window.first_row + row, line, excerpt)
                    if last_lines.get(rule.signature) != line:
                        last_lines[rule.signature] = line
                        known.count += 1
                for rule in resolved:
                    found.pop(rule, None)
            repeated = self._repeated(window, hits, by_phrases, floods)
        return found

    def _repeated(
        self,
        window: Window,
        hits: list[Hit],
        by_phrases: _VerdictCache,
        floods: dict[tuple[int, ...], Flood],
    ) -> tuple[int, ...]:
        """Return the phrases that all these hits share, if more such rows need only be counted."""
        if not hits:
            return ()
        _, phrases, end = hits[-1]
        verdict = by_phrases.settled.get(phrases)
        if not verdict or verdict.resolved or any(hit[1] != phrases for hit in hits):
            return ()
        if phrases not in floods and len(floods) < _MOST_FLOODS:
            floods[phrases] = Flood(self._search.literals, phrases, window.normalized_row(end))
        return phrases if phrases in floods else ()

    def _judge(self, place: RowInContext, indices: tuple[int, ...]) -> _Verdict:
        shown: dict[str, tuple[Rule, str]] = {}
        resolved: list[Rule] = []
        possible, certain = set(), set()
        for phrase in (phrase for index in indices for phrase in self._spellings[index]):
            for rule in self._shows.get(phrase, ()):
                possible.add(rule.signature)
                if rule.signature not in certain and rule.accepts(place, phrase):
                    shown[rule.signature] = rule, phrase
                    if not rule.tentative:
                        certain.add(rule.signature)
            if phrase in self._resolves and place.holds(phrase):
                resolved += self._resolves[phrase]
        overridden = {other for name in certain for other in self.catalog[name].overrides}
        is_ambiguous = possible != certain or overridden & possible
        return _Verdict(
            shown=tuple(match for name, match in shown.items() if name not in overridden),
            resolved=tuple(resolved),
            settles_after=_AMBIGUOUS_SETTLED_AFTER if is_ambiguous else _SETTLED_AFTER,
        )


@cache
def built_in_matcher() -> Matcher:
    return Matcher(built_in())


@cache
def site_matcher(files: tuple[str, ...]) -> Matcher:
    """Read the files once, so that a test which changes directory keeps their entries."""
    return Matcher(with_site_entries(files)) if files else built_in_matcher()
