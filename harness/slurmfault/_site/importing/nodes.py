"""Import a site's nodes, and choose the few that are to be real."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from slurmfault._base.errors import UsageError
from slurmfault._site import hostlist, keys, limits
from slurmfault._site.importing import rules
from slurmfault._site.importing.reader import Entry, Source
from slurmfault._site.importing.report import Owner, Report
from slurmfault._site.importing.rules import Rule
from slurmfault._site.keys import Settings, Tables
from slurmfault._site.nodes import NODE_NAME, TAKEN_NAMES, parse_gres, scaled

# Each real node is a container, which takes its time to start.
_MOST_REAL_FOR_VARIETY = 12
_MOST_REAL_FOR_PAIRS = 8
GUESSED_MEMORY = 192_000
# A paste may show a node again.
_MOST_NAMED = 4 * limits.MOST_NODES

_SYNONYMS = {
    "procs": "cpus",
    "cputot": "cpus",
    "feature": "features",
    "availablefeatures": "features",
}
_OWN_ADDRESS = ("nodeaddr", "nodehostname", "bcastaddr", "port")
# scontrol prints much of a node that is no setting, so only these are named.
_NOT_IMPORTED = ("cpubind", "restrictedcorespergpu", "tresweights", "topology", "extra")
_UNHEALTHY = re.compile(r"cloud|down|drain|fail|future", re.IGNORECASE)


@dataclass
class Partition:
    settings: dict[str, str]
    nodes: list[str]

    @property
    def takes_jobs(self) -> bool:
        return bool(self.nodes) and self.settings.get("State", "UP") == "UP"


def _gres(value: str) -> str | None:
    found = [each for each in parse_gres(value) if each.number]
    return rules.text(",".join(map(str, found))) if found else ""


SHAPE = ("CPUs", "Sockets", "CoresPerSocket", "ThreadsPerCore")
RULES = {
    "RealMemory": Rule(rules.megabytes),
    "TmpDisk": rules.COUNT,
    "Gres": Rule(_gres),
    "Features": Rule(rules.text, is_list=True),
    "Weight": Rule(rules.number, ("1",)),
}
_COUNTS = ("Boards", "SocketsPerBoard", *SHAPE, "CoreSpecCount", "RealMemory", "MemSpecLimit")
_DECISIVE = tuple(key.lower() for key in (*_COUNTS, *RULES, "CpuSpecList"))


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
    named = 0
    for given in source.nodes:
        entry = given | {new: given[old] for old, new in _SYNONYMS.items() if old in given}
        names = hostlist.expand(entry["nodename"])
        named += len(names)
        limits.require_at_most("The count of nodes that the file names", named, _MOST_NAMED)
        _report_the_rest(entry, source, report)
        if source.settings.get("fastschedule") == "0" and "realmemory" not in entry:
            entry["realmemory"] = str(GUESSED_MEMORY)
            why = f"with FastSchedule=0 each tells Slurm its own, so the copy has {GUESSED_MEMORY}"
            report.assume("the nodes' memory", why)
        identity = tuple(entry.get(key, "") for key in _DECISIVE)
        for name in names:
            if (own := renamed(name)) != name:
                report.change(f"the node {name}", "the copy needs that name, so -node was added")
            if identity not in known:
                known[identity] = _settings(entry, Owner("node", own), report)
            nodes[own] = known[identity]
    limits.require_at_most("The count of nodes", len(nodes), limits.MOST_NODES, "It is Slurm's.")
    return nodes


def _report_the_rest(entry: Entry, source: Source, report: Report) -> None:
    if _UNHEALTHY.search(entry.get("state", "")):
        report.change("nodes' State", "every real node of the copy starts up and healthy")
    known = (*_DECISIVE, *_SYNONYMS, "nodename", "state", "reason", "partitions")
    for key, value in entry.items():
        if key in known or value.lower() in rules.UNSET:
            continue
        if key in _OWN_ADDRESS:
            report.drop(f"nodes' {source.spelling[key]}", "no address of the site is used")
        elif key in _NOT_IMPORTED or not source.is_printed:
            report.drop(f"nodes' {source.spelling[key]}", rules.NOT_IMPORTED)


def _settings(entry: Entry, owner: Owner, report: Report) -> Settings:
    counts = {key: _count(entry, key, owner) for key in _COUNTS}
    shape = _shape(counts)
    for key, count in shape.items():
        if counts[key]:
            report.read(owner, key, str(count))
    own = rules.apply(RULES, entry, owner, report)
    memory, reserved = counts["RealMemory"] or 1, counts["MemSpecLimit"]
    if 0 < reserved < memory:
        memory -= reserved
        why = "MemSpecLimit was taken off RealMemory, as jobs cannot have it"
        report.change("nodes' MemSpecLimit", why)
        report.explain(owner, "RealMemory", why)
    shape = _without_reserved_cores(shape, counts["CoreSpecCount"], entry, owner, report)
    return Settings([*shape.items(), ("RealMemory", memory)]) | Settings(own.items()).without(
        "RealMemory"
    )


def _count(entry: Entry, key: str, owner: Owner) -> int:
    given, where = entry.get(key.lower(), ""), f"{key} of the node {owner.name}"
    if given.lower() in rules.UNSET:
        return 0
    limits.require_no_long_number(where, given)
    if not re.fullmatch(r"\d+k?", given, re.IGNORECASE | re.ASCII):
        raise UsageError(
            f"{where} is {given[:40]!r}, and Slurm takes only a whole number there. If the file is "
            "a template, give the finished one."
        )
    most = limits.MOST_MEGABYTES if "Mem" in key else limits.MOST_CPUS
    limits.require_at_most(where, scaled(given), most, "Correct it.")
    return scaled(given)


def _shape(counts: Mapping[str, int]) -> dict[str, int]:
    """The processors, in the one form that the same node gets from slurm.conf and from scontrol."""
    cores, threads = counts["CoresPerSocket"] or 1, counts["ThreadsPerCore"] or 1
    boards, cpus = counts["Boards"] or 1, counts["CPUs"]
    sockets = counts["SocketsPerBoard"] * boards or counts["Sockets"]
    if not sockets:  # as Slurm infers them
        sockets = cpus // (cores * threads) if cpus and not cpus % (cores * threads) else boards
    if cpus not in (sockets, sockets * cores, sockets * cores * threads):
        cpus = sockets * cores * threads  # as Slurm resets it
    return dict(zip(SHAPE, (cpus, sockets, cores, threads), strict=True))


def _without_reserved_cores(
    shape: dict[str, int], count: int, entry: Entry, owner: Owner, report: Report
) -> dict[str, int]:
    """Given those keys, slurmd would look for the reserved cores among this machine's."""
    cpus, sockets, cores, threads = shape.values()
    per_core, listed = cpus // (sockets * cores), entry.get("cpuspeclist", "")
    named = ["CoreSpecCount"] if count else []
    if listed.lower() not in rules.UNSET:
        named.append("CpuSpecList")
        count = len({int(cpu) // (per_core or 1) for cpu in hostlist.expand(f"[{listed}]")})
    if not count:
        return shape
    left = sockets * cores - count
    if not per_core or left < 1:
        for key in named:
            report.drop(f"nodes' {key}", "it does not fit the node's processors")
        return shape
    why = "the reserved cores were taken off the node, as jobs cannot have them"
    if left % sockets:
        sockets, why = 1, f"{why}, and the rest are in one socket"
    for key in named:
        report.change(f"nodes' {key}", why)
    for key in SHAPE:
        report.explain(owner, key, why)
    return dict(zip(SHAPE, (left * per_core, sockets, left // sockets, threads), strict=True))


def groups(
    nodes: Mapping[str, Settings],
    partitions: Mapping[str, Partition],
    count: int | None,
    report: Report,
) -> Tables:
    """`Site.node_groups`: `count` real nodes or else a few, and all others with State=FUTURE."""
    if not nodes:
        report.assume("the nodes", "the file names none, so the copy has slurmfault's usual ones")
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
    has_members = bool(member_of)
    kinds: dict[tuple[Settings, tuple[str, ...]], list[str]] = defaultdict(list)
    for name in sorted(nodes, key=lambda name: (len(name), name)):
        if member_of[name] or not has_members:
            kinds[nodes[name], tuple(member_of[name])].append(name)
    limits.require_at_most("The count of kinds of node", len(kinds), limits.MOST_ENTRIES)
    default = next((n for n, p in partitions.items() if p.settings.get("Default") == "YES"), "")
    chosen: list[str] = []
    covered: set[tuple[str, ...]] = set()
    traits = {kind: _traits(*kind) for kind in kinds}

    def gain(kind: tuple[Settings, tuple[str, ...]]) -> tuple[int, ...]:
        new = traits[kind] - covered
        by_rank = [
            sum(trait[0] == rank for trait in new)
            for rank in ("partition", "gres", "size", "feature")
        ]
        return (("partition", default) in new, *by_rank, len(kinds[kind]))

    order: list[tuple[Settings, tuple[str, ...]]] = []
    while traits and len(order) < (count or _MOST_REAL_FOR_VARIETY):
        order.append(max(traits, key=gain))
        covered |= traits.pop(order[-1])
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
