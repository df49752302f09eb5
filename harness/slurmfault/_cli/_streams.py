"""Standard streams on which a failed write does not end the command.

A reader may leave early, as `head` does. The command must still write its files, and exit with the
status that it earned.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast


class Stream:
    """Text is dropped from the first failed write on."""

    def __init__(self, real: TextIO) -> None:
        self._real = real
        self.error: OSError | None = None
        """Why output was lost, unless its reader had left."""
        self.is_lost = False
        self.shown: Callable[[str], str] = str

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def write(self, text: str) -> int:
        encoding = self._real.encoding or "ascii"
        shown = self.shown(text).encode(encoding, "replace").decode(encoding)
        self._try(lambda: self._real.write(shown))
        return len(text)

    def write_bytes(self, data: bytes) -> None:
        self._try(lambda: self._real.buffer.write(data))
        self.flush()

    def flush(self) -> None:
        self._try(self._real.flush)

    def _try(self, write: Callable[[], object]) -> None:
        try:
            write()
        except OSError as error:
            self.is_lost = True
            if not isinstance(error, BrokenPipeError):
                self.error = error
            # Python flushes once more at exit, and would then change the status to 120.
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._real.fileno())


@contextmanager
def forgiving() -> Iterator[tuple[Stream, Stream]]:
    """Replace standard output and standard error, and give the two."""
    with ExitStack() as stack:
        # Python has None for a stream that was closed at its start.
        output, errors = (
            Stream(real or stack.enter_context(open(os.devnull, "w")))
            for real in (sys.stdout, sys.stderr)
        )
        stack.enter_context(redirect_stdout(cast(TextIO, output)))
        stack.enter_context(redirect_stderr(cast(TextIO, errors)))
        stack.callback(output.flush)
        yield output, errors
