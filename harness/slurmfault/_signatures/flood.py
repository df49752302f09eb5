"""Count a window's rows without visiting them, when they all repeat one message."""

from itertools import repeat
from operator import contains

import hyperscan

from slurmfault._signatures.search import PhraseSearch, Window, compile_literals

_LINE_FEED = ord("\n")


class Flood:
    """The rows that have the same phrases as a sample row."""

    def __init__(self, search: PhraseSearch, phrases: tuple[int, ...], sample: bytes) -> None:
        self._own = [search.literals[index] for index in phrases]
        known = {*phrases, *search.ignored}
        self._others = compile_literals(search.literals, known, hyperscan.HS_FLAG_SINGLEMATCH)
        self._longest_run = max(_runs(self._own, sample), key=len)

    def count(self, window: Window) -> int | None:
        """Return how many of the window's own rows these are, or None if it has anything else."""
        if not window.has_a_row_per_line:
            return None
        other_matches: list[object] = []
        self._others.scan(window.flat, lambda *match: other_matches.append(match))
        if other_matches:
            return None
        _, *after_each = window.normalized.split(self._longest_run)
        if not all(map(contains, after_each, repeat(_LINE_FEED))):  # twice in one row
            return None
        # Each such row has each phrase, so equal counts leave none elsewhere.
        if any(window.flat.count(text) != len(after_each) for text in self._own):
            return None
        return len(after_each) - sum(self._longest_run in text for text in window.context())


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
