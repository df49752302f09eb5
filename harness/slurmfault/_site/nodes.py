"""A site's groups of like nodes."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from slurmfault._base.errors import UsageError
from slurmfault._site import hostlist, limits
from slurmfault._site.keys import Settings, Tables, checked_tables

CONTROLLER = "slurmctld"
LOGIN = "login"
#: What Slurm, or a host's /etc/hosts, means by something else.
TAKEN_NAMES = (CONTROLLER, LOGIN, "localhost", "any", "all", "default")
NODE_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)

_OURS = ("NodeName", "NodeAddr", "NodeHostname", "BcastAddr", "Port")
_COUNT = re.compile(r"\d+[KMGTP]?", re.IGNORECASE | re.ASCII)
_PROCESSORS = ("Boards", "SocketsPerBoard", "Sockets", "CoresPerSocket", "ThreadsPerCore")


class Gres(NamedTuple):
    name: str
    type: str
    amount: str

    def __str__(self) -> str:
        return ":".join(filter(None, self))

    @property
    def number(self) -> int:
        return scaled(self.amount)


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
        return [kind for kind, count in self._gpus() for _ in range(count)]

    def _gpus(self) -> list[tuple[str, int]]:
        return [(each.type, each.number) for each in self.gres if each.name == "gpu"]

    def _count(self, key: str) -> int:
        text = self.settings.get(key, "")
        return int(text) if text.isdecimal() else 1

    @property
    def processors(self) -> int:
        shape = math.prod(map(self._count, _PROCESSORS))
        return max(self._count("CPUs"), self._count("Procs"), shape)

    def require_possible(self) -> None:
        where, memory = f"of each node of {self.hostlist[:80]}", self._count("RealMemory")
        limits.require_at_most(f"The count of CPUs {where}", self.processors, limits.MOST_CPUS)
        limits.require_at_most(f"RealMemory {where}", memory, limits.MOST_MEGABYTES)
        gpus = sum(number for _, number in self._gpus())
        limits.require_at_most(f"The count of GPUs {where}", gpus, limits.MOST_GPUS)


def scaled(amount: str) -> int:
    """Of a count such as 4 or 2K."""
    power = "KMGTP".find(amount[-1].upper()) + 1
    return int(amount[:-1] if power else amount) << 10 * power


def parse_gres(text: str) -> list[Gres]:
    """Read a value such as gpu:a100:4(S:0-1),scratch:no_consume:200G."""
    found = []
    for entry in filter(None, re.sub(r"\([^()]*\)", "", text).split(",")):
        name, *rest = entry.strip().split(":")
        amount = rest.pop() if rest and _COUNT.fullmatch(rest[-1]) else "1"
        found.append(Gres(name, ":".join(rest), amount))
    return found


def checked_groups(given: object) -> Tables:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        example = "{'gpu[01-02]': {'CPUs': 8}}"
        raise UsageError(f"node_groups must be a dict such as {example}, not {given!r}.")
    tables = checked_tables("node_groups", given, _OURS)
    counts, total = Counter[str](), 0
    for pattern in tables:
        names = () if re.search(r"\s", pattern) else hostlist.expand(pattern)
        for name in names or [pattern]:
            if not NODE_NAME.fullmatch(name) or name.lower() in TAKEN_NAMES:
                raise UsageError(
                    f"{name[:80]!r} cannot name a node. Use up to 63 letters, digits and . _ -, "
                    f"and none of {', '.join(TAKEN_NAMES)}."
                )
        counts.update(names)
        total += len(names)
        limits.require_at_most("The count of nodes", total, limits.MOST_NODES)
    for name, count in counts.most_common(1):
        if count > 1:
            raise UsageError(f"node_groups names {name} {count} times. Put it in one group.")
    return tables


def count_real(tables: Tables) -> int:
    groups = (NodeGroup(*item) for item in tables.items())
    count = sum(len(group.names) for group in groups if group.is_real)
    if not 1 <= count <= limits.MOST_REAL_NODES:
        raise UsageError(
            f"node_groups has {count} real nodes, and each is a container. It needs 1 to "
            f"{limits.MOST_REAL_NODES}. A group with State=FUTURE only counts towards the "
            "site's limits."
        )
    return count
