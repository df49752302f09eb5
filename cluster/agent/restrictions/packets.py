"""Lose a share of this host's packets, or break its connections to some ports."""

from __future__ import annotations

import re

from agent import network
from agent.commands import system
from agent.restrictions.limit import Limit, impose
from slurmfault._protocol.requests import LosePackets, ResetConnections


class _Rule(Limit):
    """Each has a table of its own, so that its counter outlasts other faults' changes."""

    def __init__(self, key: str, hook: str, match: str, verdict: str) -> None:
        super().__init__()
        self._table = f"table inet slurmfault_{key}"
        chain = f"type filter hook {hook} priority -1\n{match} counter {verdict}\n"
        network.apply_rules(f"{self._table} {{\nchain {hook} {{\n{chain}}}\n}}\n")

    def hits(self, value: int) -> int:
        listed = system("nft", "list", *self._table.split())
        return sum(map(int, re.findall(r"counter packets (\d+)", listed)))

    def enforce(self, value: int | None) -> None:
        if value is None:
            network.apply_rules(f"delete {self._table}\n")


@LosePackets.handler
def lose_packets(request: LosePackets) -> None:
    # On the way in, since a sender would be told of a drop. `meta random` needs no further module.
    sources = ", ".join(map(network.address_of, request.senders))
    match = f"ip saddr {{ {sources} }} meta random <= {round(request.share * 0xFFFFFFFF)}"
    impose(request.key, _Rule, (request.key, "input", match, "drop"), lambda _: 0)


@ResetConnections.handler
def reset_connections(request: ResetConnections) -> None:
    match = f"tcp dport {{ {', '.join(map(str, request.ports))} }}"
    impose(request.key, _Rule, (request.key, "input", match, "reject with tcp reset"), lambda _: 0)
