"""The line to the harness, which is the container's standard output."""

from __future__ import annotations

import sys
import threading

from slurmfault._protocol import wire

_sending = threading.Lock()


def send(message: wire.Message) -> None:
    pieces = wire.encode(message)
    with _sending:
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
