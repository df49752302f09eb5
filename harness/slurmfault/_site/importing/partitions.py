"""Import a site's partitions, with who may use them and how they preempt."""

import re
from typing import Any

from slurmfault._site import hostlist, keys
from slurmfault._site.importing import rules
from slurmfault._site.importing.nodes import Partition, renamed
from slurmfault._site.importing.reader import Entry, Source
from slurmfault._site.importing.report import Report
from slurmfault._site.importing.rules import COUNT, Rule, names, number, one_of, time
from slurmfault._site.keys import Settings, Tables

_NO = Rule(rules.yes_or_no, ("no",))
_ACCESS = Rule(names, ("all",))
_HIGHEST_TIER = 65532  # the hidden partition of Preempt has the one above
_ACCOUNT = "research"
_NOT_SETTINGS = ("partitionname", "totalcpus", "totalnodes", "tres", "nodeindices")


def _oversubscribe(value: str) -> str | None:
    return value.upper() if re.fullmatch(r"exclusive|(force|yes)(:\d+)?", value, re.I) else None


def _tier(value: str) -> str | None:
    return str(min(int(value), _HIGHEST_TIER)) if value.isdecimal() else None


def _preempt_mode(value: str) -> str | None:
    modes = keys.options(value.upper())
    return next((each for each in ("OFF", "CANCEL", "REQUEUE", "SUSPEND") if each in modes), None)


_RULES = {
    "Default": _NO,
    "State": Rule(one_of("DOWN", "DRAIN", "INACTIVE"), ("up",)),
    "MaxTime": Rule(time, ("unlimited",)),
    "DefaultTime": Rule(time, ("unlimited",)),
    "MinNodes": Rule(number, ("0", "1")),
    "MaxNodes": Rule(number, ("unlimited",)),
    "MaxCPUsPerNode": COUNT,
    **{f"{kind}MemPer{unit}": COUNT for kind in ("Def", "Max") for unit in ("CPU", "Node")},
    "DefMemPerGPU": COUNT,
    "DefCpuPerGPU": COUNT,
    "OverSubscribe": Rule(_oversubscribe, ("no",)),
    "OverTimeLimit": Rule(number),
    "SelectTypeParameters": Rule(
        one_of(*(o for o in rules.SELECT_OPTIONS if "Core" in o or "Socket" in o))
    ),
    **dict.fromkeys(("ExclusiveUser", "Hidden", "LLN", "ReqResv", "RootOnly"), _NO),
    **dict.fromkeys(
        ("AllowAccounts", "AllowGroups", "AllowQos", "DenyAccounts", "DenyQos"), _ACCESS
    ),
    "QOS": Rule(names),
    "PriorityJobFactor": Rule(_tier, ("1",)),
    "PriorityTier": Rule(_tier, ("1",)),
    "PreemptMode": Rule(_preempt_mode),
    "GraceTime": COUNT,
}


def convert(source: Source, nodes: dict[str, Settings], report: Report) -> dict[str, Partition]:
    """Adds to `nodes` those that a partition names and the file does not describe."""
    partitions = {}
    for given in source.partitions:
        entry = _modernized(given)
        name = entry["partitionname"]
        if not keys.NAME.fullmatch(name):
            report.drop(f"the partition {name[:60]}", "slurmfault cannot use that name")
            continue
        members = _members(entry, source, nodes, report)
        if not members and (nodes or source.nodes):
            report.drop(f"the partition {name}", "it has no nodes")
            continue
        partitions[name] = Partition(rules.apply(_RULES, entry, report, "partitions' "), members)
        for key, value in entry.items():
            if key not in _NOT_SETTINGS and value.lower() not in (
                *rules.UNSET,
                "all",
                "no",
                "unlimited",
            ):
                report.drop(f"partitions' {source.spelling[key]}", "it has no meaning in the copy")
    if source.nodes and not partitions:
        report.change("the partitions", "the file names none, so the copy has one, normal")
    # Slurm takes the last one that says so.
    defaults = [each for each in partitions.values() if "Default" in each.settings]
    for partition in defaults[:-1]:
        del partition.settings["Default"]
    return partitions


def _modernized(given: Entry) -> Entry:
    entry = dict(given)
    if "priority" in entry:
        old = entry.pop("priority")
        entry = {"prioritytier": old, "priorityjobfactor": old} | entry
    if "shared" in entry:
        entry.setdefault("oversubscribe", entry.pop("shared"))
    for key, _, value in (
        each.partition("=") for each in keys.options(entry.pop("jobdefaults", ""))
    ):
        entry[key.lower()] = value
    for key in ("qos", "allowqos", "denyqos", "allowaccounts", "denyaccounts"):
        entry[key] = entry.get(key, "").lower()  # as the database keeps them
    return entry


def _members(entry: Entry, source: Source, nodes: dict[str, Settings], report: Report) -> list[str]:
    listed = entry.pop("nodes", "")
    sets = {each["nodeset"]: each for each in source.node_sets}
    members: list[str] = []
    for name in () if listed.lower() in rules.UNSET else hostlist.expand(listed):
        if name.upper() == "ALL":
            members += nodes
        elif name in sets:
            wanted = sets[name].get("feature")
            members += (
                n for n, own in nodes.items() if wanted in keys.options(own.get("Features", ""))
            )
            named = sets[name].get("nodes", "")
            members += nodes if named.upper() == "ALL" else map(renamed, hostlist.expand(named))
        else:
            members.append(renamed(name))
    if unknown := [name for name in members if name not in nodes]:
        why = "the file does not describe them, so their size is a guess and they have no GPUs"
        report.change(f"nodes of the partition {entry['partitionname']}", why)
        totals = [entry.get(key, "") for key in ("totalcpus", "totalnodes")]
        cpus = (
            int(totals[0]) // int(totals[1])
            if all(t.isdecimal() and int(t) for t in totals)
            else 40
        )
        nodes |= dict.fromkeys(
            unknown, Settings({"CPUs": max(1, cpus), "RealMemory": 192_000}.items())
        )
    return list(dict.fromkeys(members))


def settle_preemption(
    partitions: dict[str, Partition], fields: dict[str, Any], report: Report
) -> None:
    """Let the site's jobs preempt each other only as they do there, yet keep Preempt possible."""
    config: Settings = fields["config"]
    plugin, mode = config["PreemptType"], fields["preempt_mode"]
    if mode == "off":
        fields["preempt_mode"] = "requeue"
    if plugin == "preempt/partition_prio":
        report.keep("PreemptType")
        fields["config"] = config.without("PreemptType")
        for partition in partitions.values():
            if (
                partition.settings.setdefault("PreemptMode", mode.upper())
                == fields["preempt_mode"].upper()
            ):
                del partition.settings["PreemptMode"]
        return
    for partition in partitions.values():
        partition.settings.pop("PreemptMode", None)
    if plugin == "preempt/qos" and mode != "off" and fields["accounting"]:
        report.keep("PreemptType")
        return
    why = "no job of the site preempts another; only faults.Preempt does, and Slurm then requeues"
    report.change("PreemptType", why)
    fields["preempt_mode"] = "requeue"
    if fields["accounting"]:
        fields["config"] = config | {"PreemptType": "preempt/qos"}  # and no QOS preempts
        return
    fields["config"] = config.without("PreemptType")
    if any([each.settings.pop("PriorityTier", None) for each in partitions.values()]):  # noqa: C419 (all pop)
        report.change("partitions' PriorityTier", "it would make them preempt each other")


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
    unique = (name for name in dict.fromkeys(accounts) if name != "root")
    return {"accounts": sorted(unique, key=lambda name: name in denied), "groups": groups}


def for_site(partitions: dict[str, Partition], node_count: int) -> Tables:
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
