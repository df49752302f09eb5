"""Count a window's rows without visiting them, when they all repeat one message."""

import re

import hyperscan

from slurmfault._signatures.search import Window, compile_literals


class Flood:
    """The rows that have the same phrases as a sample row, in the same order."""

    def __init__(self, literals: list[bytes], phrases: tuple[int, ...], sample: bytes) -> None:
        self._own = [literals[index] for index in phrases]
        others = [text for index, text in enumerate(literals) if index not in phrases]
        self._others = compile_literals(others, flags=hyperscan.HS_FLAG_SINGLEMATCH)
        self._row = re.compile(rb"[^\n]*?".join(_runs(self._own, sample)) + rb"[^\n]*")

    def count(self, window: Window) -> int | None:
        """Return how many of the window's own rows these are, or None if it has anything else."""
        if not window.has_a_row_per_line:
            return None
        other_matches: list[object] = []
        self._others.scan(window.flat, lambda *match: other_matches.append(match))
        if other_matches:
            return None
        # Each such row has each phrase, so equal counts leave none twice in a row, or elsewhere.
        rows = len(self._row.findall(window.normalized))
        if any(window.flat.count(text) != rows for text in self._own):
            return None
        return rows - sum(len(self._row.findall(text)) for text in window.context())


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
