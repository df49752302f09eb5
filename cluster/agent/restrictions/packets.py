"""Lose a share of this host's packets, or break its connections to some ports."""

from __future__ import annotations

import re

from agent import network
from agent.commands import system
from agent.restrictions.limit import Limit, impose
from slurmfault._protocol.requests import LosePackets, ResetConnections


class _Rule(Limit):
    """Each has a table of its own, so that its counter outlasts other faults' changes."""

    def __init__(self, key: str, verdict: str, *matches: str) -> None:
        super().__init__()
        self._table = f"table inet slurmfault_{key}"
        rules = "".join(f"{match} counter {verdict}\n" for match in matches)
        chain = f"chain input {{\ntype filter hook input priority -1\n{rules}}}\n"
        network.apply_rules(f"{self._table} {{\n{chain}}}\n")

    def hits(self, value: int) -> int:
        """Each packet of the first match, and one for each other match that any packet has met."""
        listed = system("nft", "list", *self._table.split())
        first, *others = map(int, re.findall(r"counter packets (\d+)", listed))
        return first + sum(map(bool, others))

    def enforce(self, value: int | None) -> None:
        if value is None:
            network.apply_rules(f"delete {self._table}\n")


@LosePackets.handler
def lose_packets(request: LosePackets) -> None:
    # On the way in, since a sender would be told of a drop. `meta random` needs no further module.
    sources = ", ".join(map(network.address_of, request.senders))
    match = f"ip saddr {{ {sources} }} meta random <= {round(request.share * 0xFFFFFFFF)}"
    impose(request.key, _Rule, (request.key, "drop", match), lambda _: 0)


@ResetConnections.handler
def reset_connections(request: ResetConnections) -> None:
    match = f"tcp dport {{ {', '.join(map(str, request.ports))} }}"
    # A connection that was open takes many packets with it, and is still only one failure.
    opening = f"{match} tcp flags & (syn | ack) == syn"
    impose(request.key, _Rule, (request.key, "reject with tcp reset", opening, match), lambda _: 0)
