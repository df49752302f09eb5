"""Import a site's nodes, and choose the few that are to be real."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from slurmfault._base.errors import UsageError
from slurmfault._site import hostlist, keys
from slurmfault._site.importing import rules
from slurmfault._site.importing.reader import Entry, Source
from slurmfault._site.importing.report import Report
from slurmfault._site.importing.rules import Rule
from slurmfault._site.keys import Settings, Tables
from slurmfault._site.nodes import NODE_NAME, TAKEN_NAMES, parse_gres

# Each real node is a container, which takes its time to start.
_MOST_REAL_FOR_VARIETY = 12
_MOST_REAL_FOR_PAIRS = 8

_SHAPE = ("cpus", "boards", "sockets", "socketsperboard", "corespersocket", "threadspercore")
_SYNONYMS = {
    "procs": "cpus",
    "cputot": "cpus",
    "feature": "features",
    "availablefeatures": "features",
}
_KEPT = (*_SHAPE, "realmemory", "memspeclimit", "tmpdisk", "gres", "features", "weight")
_DROPPED = {
    **dict.fromkeys(
        ("nodeaddr", "nodehostname", "bcastaddr", "port"), "no address of the site is used"
    ),
    **dict.fromkeys(
        ("corespeccount", "cpuspeclist", "cpubind"), "the copy binds no task to a core"
    ),
}


@dataclass
class Partition:
    settings: dict[str, str]
    nodes: list[str]

    @property
    def takes_jobs(self) -> bool:
        return bool(self.nodes) and self.settings.get("State", "UP") == "UP"


def _gres(value: str) -> str | None:
    return rules.text(",".join(str(each) for each in parse_gres(value) if each.amount != "0"))


def _features(value: str) -> str | None:
    return rules.text(",".join(dict.fromkeys(keys.options(value))))


_RULES = {
    "RealMemory": Rule(rules.number),
    "TmpDisk": rules.COUNT,
    "Gres": Rule(_gres),
    "Features": Rule(_features),
    "Weight": Rule(rules.number, ("1",)),
}


def renamed(name: str) -> str:
    """What the copy calls a node."""
    if name.lower() in TAKEN_NAMES:
        return f"{name}-node"
    if not NODE_NAME.fullmatch(name):
        raise UsageError(
            f"{name[:80]!r} cannot name a node. If the file is a template, give the finished one."
        )
    return name


def convert(source: Source, report: Report) -> dict[str, Settings]:
    """The settings of every node, by its name. Like nodes share one object."""
    nodes: dict[str, Settings] = {}
    known: dict[tuple[str, ...], Settings] = {}
    for given in source.nodes:
        entry = given | {new: given[old] for old, new in _SYNONYMS.items() if old in given}
        for key in filter(entry.__contains__, _DROPPED):
            report.drop(f"nodes' {source.spelling[key]}", _DROPPED[key])
        identity = tuple(entry.get(key, "") for key in _KEPT)
        if identity not in known:
            known[identity] = _settings(entry, report)
        for name in hostlist.expand(entry["nodename"]):
            if renamed(name) != name:
                report.change(f"the node {name}", "the copy needs that name, so -node was added")
            nodes[renamed(name)] = known[identity]
    return nodes


def _settings(entry: Entry, report: Report) -> Settings:
    counts = {
        key: int(entry[key]) for key in _KEPT if re.fullmatch(r"\d{1,12}", entry.get(key, ""))
    }
    entry["realmemory"] = str(max(1, counts.get("realmemory", 1) - counts.get("memspeclimit", 0)))
    if counts.get("memspeclimit"):
        report.change("nodes' MemSpecLimit", "it was taken off RealMemory")
    report.keep("nodes' processors")
    return Settings(
        [*_shape(counts).items(), *rules.apply(_RULES, entry, report, "nodes' ").items()]
    )


def _shape(counts: Mapping[str, int]) -> dict[str, int]:
    """The processors, in the one form that the same node gets from slurm.conf and from scontrol."""
    cores, threads = counts.get("corespersocket") or 1, counts.get("threadspercore") or 1
    sockets = counts.get("socketsperboard", 0) * (counts.get("boards") or 1) or counts.get(
        "sockets"
    )
    cpus = counts.get("cpus") or (sockets or 1) * cores * threads
    sockets = sockets or max(1, cpus // (cores * threads))
    if cpus not in (sockets, sockets * cores, sockets * cores * threads):
        cpus = sockets * cores * threads  # as Slurm resets it
    return {"CPUs": cpus, "Sockets": sockets, "CoresPerSocket": cores, "ThreadsPerCore": threads}


def groups(
    nodes: Mapping[str, Settings],
    partitions: Mapping[str, Partition],
    count: int | None,
    report: Report,
) -> Tables:
    """`Site.node_groups`: `count` real nodes or else a few, and all others with State=FUTURE."""
    if not nodes:
        report.change("the nodes", "the file names none, so the copy has slurmfault's usual two")
        return Tables()
    real = set(_choose(nodes, partitions, count))
    alike: dict[tuple[bool, Settings], list[str]] = defaultdict(list)
    for name, settings in nodes.items():
        alike[name not in real, settings].append(name)
    if len(real) < len(nodes):
        report.change(
            f"{len(nodes) - len(real)} of {len(nodes)} nodes",
            "they have State=FUTURE: they count towards the site's limits, but run no job",
        )
    for name, partition in partitions.items():
        if partition.takes_jobs and real.isdisjoint(partition.nodes):
            report.change(f"the partition {name}", "it has no real node; ask for more nodes")
    tables = (
        (
            is_future,
            hostlist.compress(names),
            settings | {"State": "FUTURE"} if is_future else settings,
        )
        for (is_future, settings), names in alike.items()
    )
    return Tables(table[1:] for table in sorted(tables, key=lambda table: table[:2]))


def _choose(
    nodes: Mapping[str, Settings], partitions: Mapping[str, Partition], count: int | None
) -> list[str]:
    """Cover the partitions first, then the kinds of node, and then give each kind a second node."""
    member_of: dict[str, list[str]] = defaultdict(list)
    for name, partition in partitions.items():
        for node in partition.nodes if partition.takes_jobs else ():
            member_of[node].append(name)
    kinds: dict[tuple[Settings, tuple[str, ...]], list[str]] = defaultdict(list)
    for name in sorted(nodes, key=lambda name: (len(name), name)):
        if member_of[name] or not any(member_of.values()):
            kinds[nodes[name], tuple(member_of[name])].append(name)
    default = next((n for n, p in partitions.items() if p.settings.get("Default") == "YES"), "")
    chosen: list[str] = []
    covered: set[tuple[str, ...]] = set()

    def gain(kind: tuple[Settings, tuple[str, ...]]) -> tuple[int, ...]:
        new = _traits(*kind) - covered
        by_rank = [
            sum(trait[0] == rank for trait in new)
            for rank in ("partition", "gres", "size", "feature")
        ]
        return (("partition", default) in new, *by_rank, len(kinds[kind]))

    order: list[tuple[Settings, tuple[str, ...]]] = []
    while len(order) < min(len(kinds), count or _MOST_REAL_FOR_VARIETY):
        order.append(max((kind for kind in kinds if kind not in order), key=gain))
        covered |= _traits(*order[-1])
        chosen.append(kinds[order[-1]][0])
    # The first kind always gets a pair: a job on two nodes, or one that loses its node, needs it.
    most = count or max(_MOST_REAL_FOR_PAIRS, len(chosen) + 1)
    depth = max(map(len, kinds.values())) if count else 2
    more = (
        kinds[kind][index]
        for index in range(1, depth)
        for kind in order
        if index < len(kinds[kind])
    )
    return [*chosen, *itertools.islice(more, most - len(chosen))]


def _traits(settings: Settings, partitions: tuple[str, ...]) -> set[tuple[str, ...]]:
    """What a job could ask for, and only such a node could give."""
    gres = {("gres", each.name, each.type) for each in parse_gres(settings.get("Gres", ""))}
    features = {("feature", each) for each in keys.options(settings.get("Features", ""))}
    size = ("size", settings["CPUs"], str(int(settings["RealMemory"]).bit_length()))
    return {size, *gres, *features, *(("partition", name) for name in partitions)}
