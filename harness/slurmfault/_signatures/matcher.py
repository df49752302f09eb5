"""Count the evidence for each signature in one log."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from slurmfault._signatures.catalog import Advice, Catalog, built_in, with_site_entries
from slurmfault._signatures.cleanup import normalize
from slurmfault._signatures.flood import Flood
from slurmfault._signatures.rules import RowInContext, Rule
from slurmfault._signatures.search import Hit, PhraseSearch, Window, windows

# Judging a row costs far more than finding it. Once this many alike rows in a run have had
# one verdict, the rest get it unread. Rows are alike if they have the same letters, or the same
# phrases; the latter takes longer where those phrases could yet show something else.
_SETTLED_AFTER = 100
_AMBIGUOUS_SETTLED_AFTER = 500
_MOST_REMEMBERED = 5000
# Compiling another search costs as much as visiting this many rows.
_VISITS_PER_COMPILATION = 2000
# Dropping a phrase from the search can hide a failure, so that waits for a longer flood.
_VISITS_BEFORE_IGNORING = 10_000


@dataclass
class Evidence:
    """Where a rule first matched, on how many lines, and the advice for that wording."""

    row: int
    line: int
    excerpt: str
    count: int = 0
    advice: Advice | None = None


@dataclass(frozen=True)
class Reading:
    """What one pass over a log gave."""

    evidence: dict[Rule, Evidence]
    """The rules that matched and were not resolved later."""
    last_window: Window
    last_lines: Mapping[str, int]
    """The last line that showed each signature."""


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

    def read(self, blocks: Iterable[bytes]) -> Reading:
        log = _LogPass(self, self._search)
        for window in windows(blocks):
            log.read(window)
        return Reading(log.found, window, log.last_lines)

    def judge(self, place: RowInContext, indices: tuple[int, ...]) -> _Verdict:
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
        for name in (name for name in shown if self.catalog[name].catch_all):
            if any(name != other and name not in self.catalog[other].follows for other in certain):
                overridden.add(name)
        is_ambiguous = possible != certain or overridden & possible
        return _Verdict(
            shown=tuple(match for name, match in shown.items() if name not in overridden),
            resolved=tuple(resolved),
            settles_after=_AMBIGUOUS_SETTLED_AFTER if is_ambiguous else _SETTLED_AFTER,
        )


class _LogPass:
    """The state of one pass over a log.

    Two things keep a log of repeated lines quick to read. Phrases that keep showing nothing are
    no longer searched for, and windows that repeat one failure are counted in bulk. The log's
    last window, where its failure usually is, is spared both.
    """

    def __init__(self, matcher: Matcher, search: PhraseSearch) -> None:
        self.found: dict[Rule, Evidence] = {}
        self.last_lines: dict[str, int] = {}
        self._matcher = matcher
        self._whole_search = self._search = search
        self._scratch = search.scratch()
        self._by_phrases, self._by_letters = _VerdictCache(), _VerdictCache()
        self._harmless: set[int] = set()
        self._floods: dict[tuple[int, ...], Flood] = {}
        self._repeated: tuple[tuple[int, ...], _Verdict] | None = None
        self._visits = 0

    def read(self, window: Window) -> None:
        if window.is_last:
            self._use(self._whole_search)
        elif self._repeated:
            phrases, verdict = self._repeated
            if (rows := self._floods[phrases].count(window)) is not None:
                for rule, _ in verdict.shown:
                    self.found[rule].count += rows
                return
        hits = self._search.hits(window, self._scratch)
        verdicts = [self._visit(window, hit) for hit in hits]
        self._visits += len(hits)
        self._repeated = None
        if hits and not window.is_last:
            self._prepare_for_more(window, hits, verdicts[-1])

    def _use(self, search: PhraseSearch) -> None:
        if search is not self._search:
            self._search, self._scratch = search, search.scratch()

    def _visit(self, window: Window, hit: Hit) -> _Verdict | None:
        """Record what a row shows. Return its verdict if that is settled for its phrases."""
        row, phrases, end = hit
        if self._search.ignored:
            phrases = self._search.with_ignored(phrases, window.normalized_row(end))
        verdict = settled = None if window.is_last else self._by_phrases.settled.get(phrases)
        if verdict is None:
            letters = phrases, window.letters(end)
            verdict = self._by_letters.settled.get(letters)
            if verdict is None:
                verdict = self._matcher.judge(RowInContext(window.rows, row), phrases)
                self._by_letters.note(letters, verdict, _SETTLED_AFTER)
            self._by_phrases.note(phrases, verdict, verdict.settles_after)
        elif not (verdict.shown or verdict.resolved):
            self._harmless.update(phrases)
        for rule, phrase in verdict.shown:
            line = window.line_numbers[row]
            if (known := self.found.get(rule)) is None:
                place = RowInContext(window.rows, row)
                advice = self._matcher.catalog[rule.signature].advice_for(place)
                known = Evidence(window.first_row + row, line, place.excerpt(phrase), 0, advice)
                self.found[rule] = known
            if self.last_lines.get(rule.signature) != line:
                self.last_lines[rule.signature] = line
                known.count += 1
        for rule in verdict.resolved:
            self.found.pop(rule, None)
        return settled

    def _prepare_for_more(self, window: Window, hits: list[Hit], last: _Verdict | None) -> None:
        may_ignore = self._visits >= _VISITS_BEFORE_IGNORING
        if may_ignore and (ignored := self._ignorable()) != self._search.ignored:
            self._use(PhraseSearch(self._search.literals, ignored))
            self._visits = 0
            return
        _, phrases, end = hits[-1]
        if not last or not last.shown or last.resolved or any(hit[1] != phrases for hit in hits):
            return
        if self._visits >= _VISITS_PER_COMPILATION and phrases not in self._floods:
            sample, ambiguous = window.normalized_row(end), last.settles_after > _SETTLED_AFTER
            self._floods[phrases] = Flood(self._search, phrases, sample, ambiguous=ambiguous)
            self._visits = 0
        if phrases in self._floods:
            self._repeated = phrases, last

    def _ignorable(self) -> frozenset[int]:
        """Return the harmless phrases, less those that a row of a settled failure needs."""
        ignorable = set(self._harmless)
        for phrases, verdict in self._by_phrases.settled.items():
            assert isinstance(phrases, tuple)
            if (verdict.shown or verdict.resolved) and ignorable.issuperset(phrases):
                ignorable.difference_update(phrases)
        return frozenset(ignorable)


@cache
def built_in_matcher() -> Matcher:
    return Matcher(built_in())


@cache
def site_matcher(files: tuple[str, ...]) -> Matcher:
    """Read the files once, so that a test which changes directory keeps their entries."""
    return Matcher(with_site_entries(files)) if files else built_in_matcher()
