"""Count a window's rows without visiting them, when they all repeat one message."""

from itertools import repeat
from operator import contains

import hyperscan

from slurmfault._signatures.search import PhraseSearch, Window, compile_literals

_LINE_FEED = ord("\n")
_COUNTED_EXACTLY = 50_000


class Flood:
    """The rows that have the same phrases as a sample row.

    Unless they are `ambiguous`, those phrases can show nothing new wherever they stand. A long
    flood of them is then counted by its occurrences, which is quicker than by its rows.
    """

    def __init__(
        self, search: PhraseSearch, phrases: tuple[int, ...], sample: bytes, *, ambiguous: bool
    ) -> None:
        self._ambiguous = ambiguous
        self._counted = 0
        own = [search.literals[index] for index in phrases]
        known = {*phrases, *search.ignored}
        self._others = compile_literals(search.literals, known, hyperscan.HS_FLAG_SINGLEMATCH)
        self._longest_run = max(_runs(own, sample), key=len)
        self._outside_run = [text for text in own if text not in self._longest_run]
        in_run = [text for text in own if text in self._longest_run]
        self._in_run = compile_literals(in_run, flags=hyperscan.HS_FLAG_SINGLEMATCH)

    def count(self, window: Window) -> int | None:
        """Return how many of the window's own rows these are, or None if it has anything else."""
        if not window.has_a_row_per_line or _occurs(self._others, window.flat):
            return None
        if self._ambiguous or self._counted < _COUNTED_EXACTLY:
            rows = self._whole_rows(window)
            if rows is None:
                return None
        else:
            rows = window.normalized.count(self._longest_run)
        self._counted += rows
        return rows - sum(self._longest_run in text for text in window.context())

    def _whole_rows(self, window: Window) -> int | None:
        """Count the rows with the run, or return None if its phrases also stand in another way."""
        between = window.normalized.split(self._longest_run)
        after_each = between[1:]
        if not all(map(contains, after_each, repeat(_LINE_FEED))):  # twice in one row
            return None
        if _occurs(self._in_run, b"\0".join(between).replace(b"\n", b"")):
            return None
        # Each such row has each phrase, so equal counts leave none elsewhere.
        if any(window.flat.count(text) != len(after_each) for text in self._outside_run):
            return None
        return len(after_each)


def _occurs(phrases: hyperscan.Database, text: bytes) -> bool:
    matches: list[object] = []
    phrases.scan(text, lambda *match: matches.append(match))
    return bool(matches)


def _runs(phrases: list[bytes], sample: bytes) -> list[bytes]:
    """Join the phrases that overlap in the sample. One that wraps out of it stays as it is."""
    if not all(phrase in sample for phrase in phrases):
        return phrases
    spans: list[tuple[int, int]] = []
    for phrase in phrases:
        start = sample.index(phrase)
        end = start + len(phrase)
        if spans and start <= spans[-1][1]:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((start, end))
    return [sample[start:end] for start, end in spans]
