"""Find the rows of a log that may hold a phrase, in one pass and in constant memory.

The search runs over the normalized log, its letters and digits alone, so spacing, quotes,
gutters and line breaks inside a phrase do not hide it.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate

import hyperscan

from slurmfault._base.text import blank_escapes
from slurmfault._signatures.cleanup import message_of, normalize_rows
from slurmfault._signatures.rules import ROWS_AFTER, ROWS_BEFORE

# Lines are wrapped under a prefix, or lose their escape characters, when people paste them.
# Repairing that is slow, so it is done only for as many rows as a paste has.
_PASTED_ROWS = 2000
_LAST_BYTES = 32 * 1024
_PHRASE_BITS = 20
_PHRASE_MASK = (1 << _PHRASE_BITS) - 1
_LINE_FEED = ord("\n")

# A row's index in its window, and the indices of its phrases.
Hit = tuple[int, tuple[int, ...]]


class Window:
    """A block of rows, with some of the previous block's for context."""

    def __init__(self, text: bytes, first_row: int, first_line: int) -> None:
        self.first_row = first_row
        #: The rows that are not there only as context.
        self.own = range(0)
        self.is_last = False
        self._first_line = first_line
        self._text = text
        self._rows_text = text.replace(b"\r", b"\n")
        #: The letters and digits of each row, with line feeds between the rows.
        self.normalized = normalize_rows(self._repaired())
        self.flat = self.normalized.replace(b"\n", b"")
        self.size = len(self.normalized) - len(self.flat)

    @property
    def has_a_row_per_line(self) -> bool:
        return b"\r" not in self._text

    @cached_property
    def rows(self) -> list[bytes]:
        return self._rows_text.split(b"\n")[:-1]

    @cached_property
    def line_numbers(self) -> Sequence[int]:
        """The line that each row belongs to."""
        if self.has_a_row_per_line:
            return range(self._first_line, self._first_line + self.size)
        ends = accumulate(len(row) + 1 for row in self.rows)
        ends_line = (self._text[end - 1] == _LINE_FEED for end in ends)
        return list(accumulate(ends_line, initial=self._first_line))

    @property
    def length(self) -> int:
        return len(self._text)

    def last_rows(self, count: int) -> list[bytes]:
        return self._rows_text[-count * 200 :].split(b"\n")[1:-1][-count:]

    def continued(self, row: int, block: bytes) -> "Window":
        """Return the window of this one's rows from `row` on, and then `block`."""
        start = len(self._text)
        for _ in range(self.size - row):
            start = self._rows_text.rfind(b"\n", 0, start - 1) + 1
        lines = self._text.count(b"\n", 0, start) if b"\r" in self._text else row
        return Window(self._text[start:] + block, self.first_row + row, self._first_line + lines)

    def _repaired(self) -> bytes:
        if self.first_row >= _PASTED_ROWS:
            return self._rows_text
        *pasted, rest = self._rows_text.split(b"\n", _PASTED_ROWS - self.first_row)
        return b"\n".join([*(message_of(row).encode() for row in pasted), rest])


def windows(blocks: Iterable[bytes]) -> Iterator[Window]:
    """Yield windows whose own rows are, together, every row once and in order."""
    window = Window(b"", first_row=0, first_line=1)
    for block, is_last in _with_last_block(blocks):
        dropped = max(0, window.own.stop - ROWS_BEFORE)
        start = window.own.stop - dropped
        window = window.continued(dropped, blank_escapes(block))
        window.own = range(start, max(start, window.size - (0 if is_last else ROWS_AFTER)))
        window.is_last = is_last
        yield window


def _with_last_block(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Regroup blocks so that the last has the same rows, whatever their sizes were."""
    held: deque[bytes] = deque()
    size = 0
    for block in filter(None, blocks):
        held.append(block)
        size += len(block)
        while size - len(held[0]) >= _LAST_BYTES:
            size -= len(held[0])
            yield held.popleft(), False
    rest = b"".join(held)
    limit = max(0, len(rest) - _LAST_BYTES + 1)
    if cut := max(rest.rfind(b"\n", 0, limit), rest.rfind(b"\r", 0, limit)) + 1:
        yield rest[:cut], False
    yield rest[cut:], True


class PhraseSearch:
    """Normalized phrases, compiled. Threads may share it."""

    def __init__(self, literals: list[bytes]) -> None:
        self._to_start = [
            index - (len(text) << _PHRASE_BITS) for index, text in enumerate(literals)
        ]
        self._database = hyperscan.Database()
        self._database.compile(literals, ids=[*range(len(literals))], flags=0, literal=True)

    def scratch(self) -> hyperscan.Scratch:
        return hyperscan.Scratch(self._database)

    def hits(self, window: Window, scratch: hyperscan.Scratch) -> list[Hit]:
        """Return the window's own rows that have a phrase, in order."""
        wanted = window.own
        # A match is one integer, its start above its phrase: tuples sort and collect far slower.
        matches: list[int] = []
        append, to_start = matches.append, self._to_start

        def note(phrase: int, _start: int, end: int, _flags: int, _context: object) -> None:
            append((end << _PHRASE_BITS) + to_start[phrase])

        self._database.scan(window.flat, note, scratch=scratch)
        matches.sort()

        hits: list[Hit] = []
        count, find = window.normalized.count, window.normalized.find
        phrases: tuple[int, ...] = ()
        row = row_end = counted = 0
        for match in matches:
            start, phrase = match >> _PHRASE_BITS, match & _PHRASE_MASK
            if start < row_end:
                if phrase not in phrases:
                    phrases += (phrase,)
                continue
            if phrases and row in wanted:
                hits.append((row, phrases))
            # `normalized` is the flat text plus one line feed for each row before this one.
            while passed := count(b"\n", counted, start + row + 1):
                counted = start + row + 1
                row += passed
            counted = find(b"\n", start + row)
            row_end = counted - row
            phrases = (phrase,)
        if phrases and row in wanted:
            hits.append((row, phrases))
        return hits
