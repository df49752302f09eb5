"""Import a site's partitions, with who may use them and how they preempt."""

import re
from collections import defaultdict
from typing import Any

from slurmfault._site import hostlist, keys, limits
from slurmfault._site.importing import preemption, rules, selection
from slurmfault._site.importing.nodes import GUESSED_MEMORY, Partition, renamed
from slurmfault._site.importing.reader import Entry, Source
from slurmfault._site.importing.report import Owner, Report
from slurmfault._site.importing.rules import COUNT, MEMORY, NO, Rule, number, one_of, short, time
from slurmfault._site.keys import Settings, Tables

_ACCESS = rules.NAMES._replace(usual=("all",))
_HIGHEST_TIER = 65532  # the hidden partition of Preempt has the one above
_ACCOUNT = "research"
_NOT_SETTINGS = ("partitionname", "totalcpus", "totalnodes", "tres", "nodeindices", "nodesets")
_NOT_LIMITS = (*rules.UNSET, "all", "no", "unlimited")
_NEED_ACCOUNTING = ("QOS", "AllowQos", "DenyQos", "AllowAccounts", "DenyAccounts")
_FEATURE = re.compile(r"(?<![^,])feature\{([^{}]*)\}", re.IGNORECASE)


def _oversubscribe(value: str) -> str | None:
    return value.upper() if re.fullmatch(r"(?ai)exclusive|(force|yes)(:\d{1,4})?", value) else None


RULES = {
    "Default": NO,
    "State": Rule(one_of("DOWN", "DRAIN", "INACTIVE"), ("up",)),
    "MaxTime": Rule(time, ("unlimited",)),
    "DefaultTime": Rule(time, ("unlimited",)),
    "MinNodes": Rule(number, ("0", "1")),
    "MaxNodes": Rule(number, ("unlimited",)),
    "MaxCPUsPerNode": COUNT,
    **{f"{kind}MemPer{unit}": MEMORY for kind in ("Def", "Max") for unit in ("CPU", "Node")},
    "DefMemPerGPU": MEMORY,
    "DefCpuPerGPU": COUNT,
    "OverSubscribe": Rule(_oversubscribe, ("no",)),
    "OverTimeLimit": Rule(short),
    "SelectTypeParameters": Rule(one_of(*(o for o in selection.UNITS if "CPU" not in o))),
    **dict.fromkeys(("ExclusiveUser", "Hidden", "LLN", "ReqResv", "RootOnly"), NO),
    **dict.fromkeys(
        ("AllowAccounts", "AllowGroups", "AllowQos", "DenyAccounts", "DenyQos"), _ACCESS
    ),
    "QOS": rules.NAMES,
    "TRESBillingWeights": rules.matching(
        r"(cpu|mem|node|(gres|license)/[\w:.-]+)=(\d+\.?\d*|\.\d+)[KMGTP]?"
    ),
    "PriorityJobFactor": Rule(short, ("1",)),
    "PriorityTier": Rule(short, ("1",)),
    "PreemptMode": preemption.MODE,
    "GraceTime": COUNT,
}


def convert(
    source: Source, nodes: dict[str, Settings], report: Report, *, accounting: bool
) -> dict[str, Partition]:
    """Adds to `nodes` those that a partition names and the file does not describe."""
    partitions, members_in_all = {}, 0
    entries, sets = _entries(source, report), _node_sets(source, nodes)
    limits.require_at_most("The count of partitions", len(entries), limits.MOST_ENTRIES)
    for name, given in entries.items():
        if not keys.NAME.fullmatch(name):
            report.drop(f"the partition {name[:60]}", "slurmfault cannot use that name")
            continue
        entry, owner = _modernized(given, report), Owner("partition", name)
        members = _members(entry, sets, nodes, report)
        members_in_all += len(members)
        what = "The count of nodes in all partitions together"
        limits.require_at_most(what, members_in_all, limits.MOST_PARTITION_MEMBERS)
        if not members and (nodes or source.nodes):
            report.drop(f"the partition {name}", "it has no nodes")
            continue
        table = rules.apply(RULES, entry, owner, report)
        _settle(table, owner, report, accounting=accounting)
        partitions[name] = Partition(table, members)
        for key, value in entry.items():
            if key not in _NOT_SETTINGS and value.lower() not in _NOT_LIMITS:
                report.drop(owner.label(source.spelling.get(key, key)), rules.NOT_IMPORTED)
    if not partitions:
        report.assume("the partitions", "the file has none, so the copy has one, normal")
    for name in [name for name, each in partitions.items() if "Default" in each.settings][:-1]:
        why = "Slurm takes the last partition that says so"
        rules.withdraw(partitions[name].settings, "Default", why, Owner("partition", name), report)
    return partitions


def _entries(source: Source, report: Report) -> dict[str, Entry]:
    """By name. They include those that only `scontrol show node` tells of."""
    entries = {entry["partitionname"]: entry for entry in source.partitions}
    members = defaultdict(list)
    for node in source.nodes:
        if (listed := node.get("partitions", "")).lower() not in rules.UNSET:
            for name in keys.options(listed):
                members[name].append(node["nodename"])
    for name, names in members.items():
        if name not in entries:
            why = "only nodes name it, so it has no limits; `scontrol show partition` prints them"
            report.assume(f"the partition {name}", why)
        entries[name] = {"partitionname": name, "nodes": ",".join(names)} | entries.get(name, {})
    if members and not source.partitions:
        first = next(iter(members))
        entries[first]["default"] = "YES"
        report.assume("the default partition", f"the file does not say, so the copy has {first}")
    return entries


def _modernized(given: Entry, report: Report) -> Entry:
    entry = rules.with_job_defaults(given)
    if "priority" in entry:
        old = entry.pop("priority")
        entry = {"prioritytier": old, "priorityjobfactor": old} | entry
    if "shared" in entry:
        entry.setdefault("oversubscribe", entry.pop("shared"))
    _spell_out_exclusive(entry, report)
    entry["preemptmode"] = preemption.without_needed_gang(entry.get("preemptmode", ""))
    for key in _NEED_ACCOUNTING:
        entry[key.lower()] = entry.get(key.lower(), "").lower()  # as the database keeps them
    return entry


def _spell_out_exclusive(entry: Entry, report: Report) -> None:
    """Slurm 26.05 has one key, Exclusive, for what every release takes in these two."""
    by_topology = rules.yes_or_no(entry.pop("exclusivetopo", "")) == "YES"
    kind = entry.get("exclusive", "topo" if by_topology else "").upper()
    if kind not in ("NO", "NONE", "NODE", "USER", "TOPO"):
        return
    entry.pop("exclusive", None)
    entry["exclusiveuser"] = "YES" if kind == "USER" else "NO"
    if kind in ("NODE", "TOPO"):
        entry["oversubscribe"] = "EXCLUSIVE"
    elif kind != "USER" and entry.get("oversubscribe", "").upper() == "EXCLUSIVE":
        del entry["oversubscribe"]
    if became := {
        "NODE": "it became OverSubscribe=EXCLUSIVE, which every release takes",
        "USER": "it became ExclusiveUser=YES, which every release takes",
        "TOPO": "the copy has no topology, so a job gets whole nodes and not whole segments",
    }.get(kind):
        report.change(f"partitions' Exclusive={kind}", became)


def _settle(table: dict[str, str], owner: Owner, report: Report, *, accounting: bool) -> None:
    rules.prefer_memory_per_node(table, owner, report)
    tier = table.get("PriorityTier", "1")
    if not tier.isdecimal() or int(tier) > _HIGHEST_TIER:
        table["PriorityTier"] = str(_HIGHEST_TIER)
        report.explain(owner, "PriorityTier", f"the copy's highest is {_HIGHEST_TIER}")
    if not accounting:
        for key in (*_NEED_ACCOUNTING, "TRESBillingWeights"):
            rules.withdraw(table, key, "the site has no accounting", owner, report)


def _node_sets(source: Source, nodes: dict[str, Settings]) -> dict[str, list[str]]:
    sets, count = {}, 0
    limits.require_at_most("The count of node sets", len(source.node_sets), limits.MOST_ENTRIES)
    for entry in source.node_sets:
        listed = map(renamed, _listed(entry.get("nodes", ""), nodes))
        sets[entry["nodeset"]] = [*_with_feature(entry.get("feature", ""), nodes), *listed]
        count += len(sets[entry["nodeset"]])
        what = "The count of nodes in all node sets together"
        limits.require_at_most(what, count, limits.MOST_PARTITION_MEMBERS)
    return sets


def _members(
    entry: Entry, sets: dict[str, list[str]], nodes: dict[str, Settings], report: Report
) -> list[str]:
    members: dict[str, None] = {}
    for name in dict.fromkeys(_listed(entry.pop("nodes", ""), nodes)):
        members |= dict.fromkeys(sets[name]) if name in sets else {renamed(name): None}
    if unknown := [name for name in members if name not in nodes]:
        why = "the file does not describe them, so their size is a guess and they have no GPUs"
        report.assume(f"nodes of the partition {entry['partitionname']}", why)
        totals = [entry.get(key, "") for key in ("totalcpus", "totalnodes")]
        is_counted = all(re.fullmatch(r"[1-9][0-9]{0,9}", total) for total in totals)
        cpus = max(1, int(totals[0]) // int(totals[1])) if is_counted else 40
        nodes |= dict.fromkeys(
            unknown, Settings({"CPUs": cpus, "RealMemory": GUESSED_MEMORY}.items())
        )
        limits.require_at_most(
            "The count of nodes", len(nodes), limits.MOST_NODES, "It is Slurm's."
        )
    return list(members)


def _listed(text: str, nodes: dict[str, Settings]) -> list[str]:
    """Expand a value of Nodes, which may also have ALL and feature{NAME}."""
    names = [] if text.lower() in rules.UNSET else list(hostlist.expand(_FEATURE.sub("", text)))
    if any(name.upper() == "ALL" for name in names):
        return list(nodes)
    features = dict.fromkeys(_FEATURE.findall(text))
    limits.require_at_most("The count of features in one list", len(features), 100)
    return names + [name for feature in features for name in _with_feature(feature, nodes)]


def _with_feature(feature: str, nodes: dict[str, Settings]) -> list[str]:
    if not feature:
        return []
    kinds = {id(own): own for own in nodes.values()}
    having = {key for key, own in kinds.items() if feature in keys.options(own.get("Features", ""))}
    return [name for name, own in nodes.items() if id(own) in having]


def memberships(partitions: dict[str, Partition], report: Report) -> dict[str, Any]:
    """The accounts and groups of the copy's one user: all that a partition allows."""

    def named(key: str, among: list[Partition]) -> list[str]:
        return list(dict.fromkeys(n for p in among for n in keys.options(p.settings.get(key, ""))))

    everywhere = list(partitions.values())
    default = [each for each in everywhere if "Default" in each.settings]
    denied = named("DenyAccounts", default)
    accounts = [*named("AllowAccounts", default)[:1], _ACCOUNT, *named("AllowAccounts", everywhere)]
    accounts += named("DenyAccounts", everywhere)
    groups = [
        name for name in named("AllowGroups", everywhere) if name != "root" and ":" not in name
    ]
    if groups:
        report.change("partitions' AllowGroups", "the user is in each of those groups; see groups")
    if named("AllowAccounts", everywhere):
        report.change("the accounts", "the user has each one that a partition names; see accounts")
    unique = (name for name in dict.fromkeys(accounts) if name != "root")
    return {"accounts": sorted(unique, key=lambda name: name in denied), "groups": groups}


def for_site(partitions: dict[str, Partition], node_count: int) -> Tables:
    """Where none is the default, each says so, or the first would be."""

    def table(partition: Partition) -> Settings:
        is_all = len(partition.nodes) == node_count
        nodes = {} if is_all else {"Nodes": hostlist.compress(partition.nodes)}
        return Settings({**nodes, "Default": "NO", **partition.settings}.items())

    tables = [(name, table(partition)) for name, partition in partitions.items()]
    has_default = any(each["Default"] == "YES" for _, each in tables)
    return Tables(
        (name, each.without("Default") if has_default and each["Default"] == "NO" else each)
        for name, each in tables
    )
