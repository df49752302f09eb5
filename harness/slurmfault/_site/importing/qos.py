"""Import a site's QOS, from sacctmgr's table and from the names that partitions use."""

import re
from typing import Any

from slurmfault._site import keys
from slurmfault._site.importing import rules
from slurmfault._site.importing.nodes import Partition
from slurmfault._site.importing.reader import Source
from slurmfault._site.importing.report import Report
from slurmfault._site.importing.rules import Rule, number, one_of, some_of, time
from slurmfault._site.keys import Settings, Tables

_RESOURCE = re.compile(r"(cpu|mem|node|billing|gres/[\w:.-]+)=[\d.]+[KMGTP]?", re.IGNORECASE)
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


def _resources(value: str) -> str | None:
    return ",".join(filter(_RESOURCE.fullmatch, keys.options(value))) or None


def _seconds(value: str) -> str | None:
    return str(keys.seconds(value)) if ":" in value else number(value)


_LIMIT = Rule(number, ("unlimited",))
_FLAGS = ("DenyOnLimit", "NoDecay", "NoReserve", "OverPartQOS", "RequiresReservation")
_RULES = {
    "Priority": rules.COUNT,
    "Flags": Rule(some_of(*_FLAGS, "PartitionMaxNodes", "PartitionMinNodes", "PartitionTimeLimit")),
    "Preempt": Rule(rules.names),
    "PreemptMode": Rule(
        one_of("cancel", "requeue", "suspend", **{"gang,suspend": "suspend"}), ("cluster", "off")
    ),
    "PreemptExemptTime": Rule(time, ("00:00:00", "unlimited")),
    "GraceTime": Rule(_seconds, ("0",)),
    "UsageFactor": Rule(rules.text, ("1.000000",)),
    **dict.fromkeys(("GrpWall", "MaxWallDurationPerJob"), Rule(time, ("unlimited",))),
    **dict.fromkeys(("GrpJobs", "GrpSubmitJobs"), _LIMIT),
    **{
        f"Max{what}Per{who}": _LIMIT
        for what in ("Jobs", "SubmitJobs")
        for who in ("User", "Account")
    },
    **{f"MaxTRESPer{what}": Rule(_resources) for what in ("Job", "Node", "User", "Account")},
    **dict.fromkeys(("GrpTRES", "GrpTRESMins", "GrpTRESRunMins"), Rule(_resources)),
    **dict.fromkeys(("MaxTRESMinsPerJob", "MinTRESPerJob"), Rule(_resources)),
}


def convert(
    source: Source, partitions: dict[str, Partition], fields: dict[str, Any], report: Report
) -> dict[str, Any]:
    """`Site.qos`, with the default partition's first, given the `fields` found so far."""
    if not fields["accounting"]:
        for partition in partitions.values():
            for key in ("QOS", "AllowQos", "DenyQos", "AllowAccounts", "DenyAccounts"):
                if partition.settings.pop(key, None):
                    report.drop(f"partitions' {key}", "the site has no accounting")
        return {}
    tables: dict[str, dict[str, str]] = {}
    for given in source.qos:
        entry = {_HEADINGS.get(key, key): value for key, value in given.items()}
        if keys.NAME.fullmatch(name := entry.pop("name").lower()):
            tables[name] = rules.apply(_RULES, entry, report, "QOS' ")
            for key in (key for key, value in entry.items() if value and key in source.spelling):
                report.drop(f"QOS' {source.spelling[key]}", "it has no meaning in the copy")
    preempts = fields["config"]["PreemptType"] == "preempt/qos" and fields["preempt_mode"] != "off"
    for table in tables.values():
        for key in () if preempts else ("Preempt", "PreemptMode", "PreemptExemptTime"):
            table.pop(key, None)
    lists = [
        each.settings.get(key, "")
        for each in partitions.values()
        for key in ("QOS", "AllowQos", "DenyQos")
    ]
    lists += (table.get("Preempt", "").lower() for table in list(tables.values()))
    for name in (name for each in lists for name in keys.options(each) if name not in tables):
        tables[name] = {}
        report.change(
            f"the QOS {name}", "it has no limits, as the file lacks `sacctmgr -P show qos`"
        )
    default = next((p.settings for p in partitions.values() if "Default" in p.settings), {})
    allowed = keys.options(default.get("AllowQos", "")) or ["normal", *tables]
    usable = [name for name in allowed if name not in keys.options(default.get("DenyQos", ""))]
    first = "normal" if "normal" in usable or not usable else usable[0]
    ordered = {first: tables.get(first, {}), **tables}
    if not any(ordered.values()):
        return {"qos": list(ordered)}
    return {"qos": Tables((name, Settings(table.items())) for name, table in ordered.items())}
