"""What a log says of the job itself: where it was at work, and whether it finished."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum

from slurmfault._base.text import printable
from slurmfault._signatures.cleanup import message_of
from slurmfault._signatures.search import Window

# A buffer this large may be written out after the error that ended its program.
_BUFFERED_BYTES = 8192
_SAMPLED_ROWS = 24
_LAST_ROWS = 120
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(?:e[-+]?\d+)?")
_BAR = re.compile(r"[^A-Za-z0-9]+")
# What follows a failure also repeats itself, for each rank or for each frame of a stack.
_AFTERMATH = re.compile(
    r"""error|fail|fatal|abort|kill|terminat|signal|exit|cancel|exception|warn|traceback|cannot
      | 0x[0-9a-f]{4}|[0-9a-f]{12}|\bframe\b|^file\ "|^at\ |^\#\d|^\[\d+\]\ |^@\ |^in\ |\bline\ \d
      | \.(?:py|jl|c|cc|cpp|h|f90|so|java|rs|go)\b|^(?:srun|slurmstepd|sbatch)|\bpid\b|\bnccl\b
      | ^(?:rank|task|proc\w*|host|node|gpu|time)\W*\d+\W*$|^[\d\s:.-]*$(?<![\d\s.-]{30})
      | ^(?:real|user|sys)\s|\d:\d\d:\d\d.*\b\d+:\d+\b|\b(?:batch|extern)\b\s+\S*\d""",
    re.IGNORECASE | re.VERBOSE,
)
# Only a program's own last words count. A script's `echo done` comes whatever has happened.
_FINISHED = re.compile(
    r"""Total\ wall\ time:|Normal\ termination\ of\ Gaussian|\*+ORCA\ TERMINATED\ NORMALLY
      | JOB\ DONE\.|Finished\ mdrun\ on|.*PROGRAM\ ENDED\ AT|General\ timing\ and\ accounting
      | .*SUCCESS\ COMPLETE\ WRF|\d+\ of\ \d+\ steps\ \(100%\)\ done|.*Pipeline\ completed\ succ
      | `Trainer\.fit`\ stopped:\ `max_|\{'train_runtime':|Training\ completed\.\ Do\ not
      | .*\.\.\.\.\.\ finished\ successfully|End\ of\ program|Psi4\ exiting\ successfully""",
    re.VERBOSE,
)


class Work(IntEnum):
    """How much a log shows of it, between two rows."""

    NONE = 0
    SOME = 1
    """So little that it may have been written late."""
    MUCH = 2


@dataclass(frozen=True, kw_only=True)
class Finish:
    """The line with which a program says that it has come to its regular end."""

    line: int
    excerpt: str


class Course:
    """A job is at work where it prints one line again and again, with other numbers."""

    def __init__(self) -> None:
        self._rows: list[int] = []
        self._bytes_until: list[int] = [0]
        self._is_settled = False
        """Whether much work has followed the last evidence, so that more would say nothing."""
        self.finish: Finish | None = None
        self.finish_row = -1

    def read(self, window: Window, *, closely: bool) -> None:
        """Unless `closely`, the window's last rows stand for all of it. It has no evidence."""
        if closely:
            self._is_settled = False
        elif self._is_settled:
            return
        else:
            rows = window.last_rows(_SAMPLED_ROWS)
            if 2 * len(_at_work([*map(message_of, rows)])) >= len(rows) > 0:
                self._note(window.first_row + window.own.start, window.length)
                self._is_settled = window.length > _BUFFERED_BYTES
            return
        texts = [*map(message_of, window.rows)]
        for index in _at_work(texts):
            if index in window.own:
                self._note(window.first_row + index, len(window.rows[index]) + 1)
        for index in window.own[-_LAST_ROWS:] if window.is_last else ():
            if _FINISHED.match(texts[index]):
                excerpt = printable(texts[index][:120])
                self.finish = Finish(line=window.line_numbers[index], excerpt=excerpt)
                self.finish_row = window.first_row + index

    def _note(self, row: int, size: int) -> None:
        self._rows.append(row)
        self._bytes_until.append(self._bytes_until[-1] + size)

    def work(self, after: int, before: float = float("inf")) -> Work:
        start, end = bisect_right(self._rows, after), bisect_left(self._rows, before)
        size = self._bytes_until[max(start, end)] - self._bytes_until[start]
        if size > _BUFFERED_BYTES or after < self.finish_row < before:
            return Work.MUCH
        return Work.SOME if end - start > 1 else Work.NONE


def _at_work(texts: list[str]) -> list[int]:
    by_shape = defaultdict(list)
    for index, text in enumerate(texts):
        shape, numbers = _NUMBER.subn("0", text[:200])
        if numbers and not _AFTERMATH.search(text[:200]):
            by_shape[_BAR.sub("", shape)].append(index)
    repeated = (rows for rows in by_shape.values() if len({texts[row] for row in rows}) > 2)
    return sorted(row for rows in repeated for row in rows)
