"""A site's groups of like nodes."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from slurmfault._base.errors import UsageError
from slurmfault._site import hostlist
from slurmfault._site.keys import Settings, Tables, checked_tables

CONTROLLER = "slurmctld"
LOGIN = "login"
#: What Slurm, or a host's /etc/hosts, means by something else.
TAKEN_NAMES = (CONTROLLER, LOGIN, "localhost", "any", "all", "default")
NODE_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)
MOST_REAL_NODES = 1000

_OURS = ("NodeName", "NodeAddr", "NodeHostname", "BcastAddr", "Port")
_COUNT = re.compile(r"\d+[KMGTP]?", re.IGNORECASE)


class Gres(NamedTuple):
    name: str
    type: str
    amount: str

    def __str__(self) -> str:
        return ":".join(filter(None, self))


@dataclass(frozen=True)
class NodeGroup:
    hostlist: str
    settings: Settings

    @property
    def is_real(self) -> bool:
        """Whether its nodes have containers. The others only count towards the site's limits."""
        return self.settings.get("State", "").upper() != "FUTURE"

    @property
    def names(self) -> tuple[str, ...]:
        return hostlist.expand(self.hostlist)

    @property
    def gres(self) -> list[Gres]:
        return parse_gres(self.settings.get("Gres", ""))

    @property
    def gpu_types(self) -> list[str]:
        """The type of each of a node's GPUs, or "" for one without."""
        gpus = (each for each in self.gres if each.name == "gpu" and each.amount.isdigit())
        return [each.type for each in gpus for _ in range(min(int(each.amount), 256))]


def parse_gres(text: str) -> list[Gres]:
    """Read a value such as gpu:a100:4(S:0-1),scratch:no_consume:200G."""
    found = []
    for entry in filter(None, re.sub(r"\([^)]*\)", "", text).split(",")):
        name, *rest = entry.strip().split(":")
        amount = rest.pop() if rest and _COUNT.fullmatch(rest[-1]) else "1"
        found.append(Gres(name, ":".join(rest), amount))
    return found


def checked_groups(given: object) -> Tables:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        example = "{'gpu[01-02]': {'CPUs': 8}}"
        raise UsageError(f"node_groups must be a dict such as {example}, not {given!r}.")
    tables = checked_tables("node_groups", given, _OURS)
    counts = Counter[str]()
    for pattern in tables:
        names = () if re.search(r"\s", pattern) else hostlist.expand(pattern)
        for name in names or [pattern]:
            if not NODE_NAME.fullmatch(name) or name.lower() in TAKEN_NAMES:
                raise UsageError(
                    f"{name!r} cannot name a node. Use up to 63 letters, digits and . _ -, and "
                    f"none of {', '.join(TAKEN_NAMES)}."
                )
        counts.update(names)
    for name, count in counts.most_common(1):
        if count > 1:
            raise UsageError(f"node_groups names {name} {count} times. Put it in one group.")
    return tables


def count_real(tables: Tables) -> int:
    groups = (NodeGroup(*item) for item in tables.items())
    count = sum(len(group.names) for group in groups if group.is_real)
    if not 1 <= count <= MOST_REAL_NODES:
        raise UsageError(
            f"node_groups has {count} real nodes, and each is a container. It needs 1 to "
            f"{MOST_REAL_NODES}. A group with State=FUTURE only counts towards the site's limits."
        )
    return count
