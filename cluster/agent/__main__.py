"""Serve the harness's requests. The host ends with the connection, unless it was told to stay."""

from __future__ import annotations

import os
import signal
import sys
import threading
import traceback

from agent import (  # noqa: F401 (their handlers)
    background,
    boot,
    channel,
    damage,
    effort,
    machine,
    mount,
    restrictions,
    shims,
)
from slurmfault._protocol import wire
from slurmfault._protocol.requests import Stay, WakeSuspended

_stays = threading.Event()


@Stay.handler
def stay(_: Stay) -> None:
    _stays.set()


def _serve(asked: wire.Asked) -> None:
    try:
        value = wire.handlers[type(asked.request)](asked.request)
        if asked.number:
            channel.send(wire.Replied(asked.number, value))
    except Exception as error:
        number = error.errno if isinstance(error, OSError) else None
        channel.send(wire.Failed(asked.number, str(error), number, traceback.format_exc()))


def main() -> None:
    mount.fork()
    for asked in wire.decode(sys.stdin.buffer):
        assert isinstance(asked, wire.Asked)
        if asked.number:
            threading.Thread(target=_serve, args=(asked,), daemon=True).start()
        else:
            _serve(asked)
    if not _stays.is_set():
        try:
            machine.wake_suspended(WakeSuspended())
        finally:
            os._exit(0)
    # Nobody is left to answer a held call.
    mount.release()
    shims.release()
    while True:
        signal.pause()


if __name__ == "__main__":
    main()
