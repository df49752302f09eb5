"""The record of what happened in one test."""

import logging
import time
from collections import deque
from dataclasses import dataclass

_MOST_ENTRIES = 20_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    seconds: float
    kind: str
    """Such as command, armed, trigger, fault, hit, signal, shortcut, heal, log, save or end."""
    text: str
    job: int | None
    host: str | None

    def __str__(self) -> str:
        where = f" [{self.host}]" if self.host else ""
        return f"{self.seconds:8.3f} s  {self.kind:<7} {self.text}{where}"


class Journal:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._entries: deque[Entry] = deque(maxlen=_MOST_ENTRIES)
        self.incidents: list[str] = []
        """What went wrong with the cluster although the test did not ask for it."""

    def note(
        self, kind: str, text: str, *, job: int | None = None, host: str | None = None
    ) -> None:
        entry = Entry(self.now(), kind, text, job, host)
        self._entries.append(entry)
        _log.debug("%s", entry)

    def note_incident(self, text: str, *, job: int | None = None, host: str | None = None) -> None:
        self.incidents.append(text)
        self.note("error", text, job=job, host=host)

    def now(self) -> float:
        return time.monotonic() - self._began

    def entries(self) -> list[Entry]:
        return list(self._entries.copy())
