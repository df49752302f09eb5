"""A program that an agent has started, and whose output comes piece by piece."""

import secrets
from collections.abc import Callable, Iterator

from slurmfault._base.futures import as_done
from slurmfault._hosts.host import Host
from slurmfault._protocol.requests import Collect, Collected, SignalGroup, StopReading
from slurmfault._protocol.wire import Request


class Program:
    def __init__(self, host: Host, start: Callable[[str], Request[None]]) -> None:
        """`start` makes the request that starts it under a given key."""
        self._host = host
        self._key = secrets.token_hex(8)
        host.call(start(self._key))

    def output(self, *, may_be_silent: bool = True) -> Iterator[Collected]:
        """Go on until it and all its children have closed both streams.

        A user's program `may_be_silent` for any time. One of the harness's own has a deadline.
        """
        while True:
            asked = self._host.ask(Collect(self._key))
            collected = next(as_done([asked.reply])) if may_be_silent else asked.result()
            yield collected
            if collected.is_last:
                return

    def stop_reading(self, stream: str) -> None:
        """Close "stdout" or "stderr", between two pieces of the output and before its end."""
        self._host.call(StopReading(self._key, stream))

    def signal(self, number: int) -> None:
        self._host.call(SignalGroup(self._key, number))
