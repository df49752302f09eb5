"""Import a site's QOS, from sacctmgr's table and from the names that partitions use."""

from collections.abc import Mapping, Sequence

from slurmfault._base import amounts
from slurmfault._site import keys, limits
from slurmfault._site.importing import preemption, rules, shares
from slurmfault._site.importing.nodes import Partition
from slurmfault._site.importing.reader import Source
from slurmfault._site.importing.report import Owner, Report
from slurmfault._site.importing.rules import Rule, number, some_of, time
from slurmfault._site.keys import Settings, Tables

_RESOURCES = rules.matching(r"(cpu|mem|node|billing|gres/[\w:.-]+)=\d+(\.\d+)?[KMGTP]?")
# sacctmgr's headings, where they differ from the keys that it takes.
_HEADINGS = {
    "grpsubmit": "grpsubmitjobs",
    "maxtres": "maxtresperjob",
    "maxtresmins": "maxtresminsperjob",
    "mintres": "mintresperjob",
    "maxwall": "maxwalldurationperjob",
    **{
        f"max{short}p{who[0]}": f"max{long}per{who}"
        for short, long in (("tres", "tres"), ("jobs", "jobs"), ("submit", "submitjobs"))
        for who in ("user", "account")
    },
}


def _seconds(value: str) -> str | None:
    return number(str(amounts.seconds(value) or 0) if ":" in value else value)


_LIMIT = Rule(number, ("unlimited",))
_FLAGS = ("DenyOnLimit", "NoDecay", "NoReserve", "OverPartQOS", "RequiresReservation")
RULES = {
    "Priority": rules.COUNT,
    "Flags": some_of(*_FLAGS, "PartitionMaxNodes", "PartitionMinNodes", "PartitionTimeLimit"),
    "Preempt": rules.NAMES,
    "PreemptMode": Rule(rules.one_of("cancel", "requeue", "suspend"), ("cluster", "off"), True),
    "PreemptExemptTime": Rule(time, ("00:00:00", "unlimited")),
    "GraceTime": Rule(_seconds, ("0",)),
    "UsageFactor": rules.matching(r"\d+(\.\d+)?", usual=("1", "1.000000")),
    **dict.fromkeys(("GrpWall", "MaxWallDurationPerJob"), Rule(time, ("unlimited",))),
    **dict.fromkeys(("GrpJobs", "GrpSubmitJobs"), _LIMIT),
    **{
        f"Max{what}Per{who}": _LIMIT
        for what in ("Jobs", "SubmitJobs")
        for who in ("User", "Account")
    },
    **{f"MaxTRESPer{what}": _RESOURCES for what in ("Job", "Node", "User", "Account")},
    **dict.fromkeys(("GrpTRES", "GrpTRESMins", "GrpTRESRunMins"), _RESOURCES),
    **dict.fromkeys(("MaxTRESMinsPerJob", "MinTRESPerJob"), _RESOURCES),
}


def convert(
    source: Source, partitions: dict[str, Partition], nodes: Mapping[str, Settings], report: Report
) -> dict[str, dict[str, str]]:
    """The table of each QOS that sacctmgr has printed."""
    limits.require_at_most("The count of QOS", len(source.qos), limits.MOST_ENTRIES)
    tables: dict[str, dict[str, str]] = {}
    for given in source.qos:
        entry = {_HEADINGS.get(key, key): value for key, value in given.items()}
        if not keys.NAME.fullmatch(name := entry.pop("name").lower()):
            report.drop(f"the QOS {name[:60]}", "slurmfault cannot use that name")
            continue
        owner, flags = Owner("QOS", name), keys.options(entry.get("flags", ""))
        entry["flags"] = ",".join(flag for flag in flags if flag.lower() != "relative")
        entry["preemptmode"] = preemption.without_needed_gang(entry.get("preemptmode", ""))
        tables[name] = rules.apply(RULES, entry, owner, report)
        if "relative" in map(str.lower, flags):
            report.change("QOS' Flags=Relative", "the limits of such a QOS became counts")
            shares.make_absolute(tables[name], _totals(name, partitions, nodes), owner, report)
        for key in (key for key, value in entry.items() if value and key in source.spelling):
            report.drop(owner.label(source.spelling[key]), rules.NOT_IMPORTED)
    has_billing = any("billing=" in value.lower() for t in tables.values() for value in t.values())
    if has_billing and not source.partitions:
        why = "the file lacks the partitions' TRESBillingWeights, so a job is billed for its CPUs"
        report.assume("the QOS' billing limits", why)
    return tables


def report_unknown_limits(
    source: Source, config: Mapping[str, str], report: Report, *, accounting: bool
) -> None:
    if accounting and config.get("AccountingStorageEnforce") not in ("none", "associations"):
        why = "they are in the site's database, so the copy has none"
        report.assume("the limits of users and accounts", why)
        if not source.qos:
            why = "the copy has none; add what `sacctmgr -P show qos` prints to the file"
            report.assume("the limits of each QOS", why)


def _totals(
    qos: str, partitions: dict[str, Partition], nodes: Mapping[str, Settings]
) -> dict[str, int]:
    """Of the partition that has this QOS, or else of the whole site."""
    own = [each for each in partitions.values() if each.settings.get("QOS") == qos][:1]
    weighted = any("TRESBillingWeights" in each.settings for each in own or partitions.values())
    members = (nodes[name] for name in own[0].nodes) if own else nodes.values()
    return shares.totals(members, is_billed_by_cpu=not weighted)


def for_site(
    given: dict[str, dict[str, str]], partitions: dict[str, Partition], report: Report
) -> Sequence[str] | Tables:
    """`Site.qos`, with those that are only named, and with the default partition's first."""
    tables = dict(given)
    lists = [
        each.settings.get(key, "")
        for each in partitions.values()
        for key in ("QOS", "AllowQos", "DenyQos")
    ]
    lists += (table.get("Preempt", "").lower() for table in given.values())
    for name in (name for each in lists for name in keys.options(each) if name not in tables):
        tables[name] = {}
        report.assume(f"the QOS {name}", "it has no limits; `sacctmgr -P show qos` prints them")
    default = next((p.settings for p in partitions.values() if "Default" in p.settings), {})
    allowed = keys.options(default.get("AllowQos", "")) or ["normal", *tables]
    usable = [name for name in allowed if name not in keys.options(default.get("DenyQos", ""))]
    first = "normal" if "normal" in usable or not usable else usable[0]
    ordered = {first: tables.get(first, {}), **tables}
    if not any(ordered.values()):
        return list(ordered)
    return Tables((name, Settings(table.items())) for name, table in ordered.items())
