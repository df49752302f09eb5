"""Let the copy's jobs preempt each other only as the site's do, yet keep `Preempt` possible."""

from collections.abc import Mapping
from typing import Any

from slurmfault._site import keys
from slurmfault._site.importing import rules
from slurmfault._site.importing.reader import Source
from slurmfault._site.importing.report import SITE, Owner, Report
from slurmfault._site.importing.rules import Rule

Table = dict[str, str]

_BY_TIER, _BY_QOS = "preempt/partition_prio", "preempt/qos"
_MODES = ("REQUEUE", "CANCEL", "SUSPEND")
#: Slurm needs GANG beside SUSPEND, and the copy adds it there by itself.
MODE = rules.some_of("OFF", *_MODES, usual=("cluster",))
RULES = {
    "PreemptType": Rule(
        rules.one_of(_BY_TIER, _BY_QOS, partition_prio=_BY_TIER, qos=_BY_QOS), ("preempt/none",)
    ),
    "PreemptMode": MODE._replace(usual=("off",)),
    "PreemptParameters": rules.some_of("send_user_signal"),
    "PreemptExemptTime": Rule(rules.time, ("00:00:00", "unlimited")),
}


def without_needed_gang(mode: str) -> str:
    options = keys.options(mode.upper())
    return ",".join(each for each in options if each != "GANG" or "SUSPEND" not in options)


def settle(
    config: Table,
    partitions: Mapping[str, Table],
    qos: Mapping[str, Table],
    source: Source,
    report: Report,
    *,
    accounting: bool,
) -> dict[str, Any]:
    """Take out of the tables what the site's preemption ignores. Returns fields of `Site`."""
    mode = config.pop("PreemptMode", "").partition(",")[0]
    modes = [mode, *(table.get("PreemptMode", "") for table in partitions.values())]
    usual = next((each for each in modes if each in _MODES), "REQUEUE")
    plugin = config.pop("PreemptType", "")
    if not plugin and "preempttype" not in source.settings:
        plugin = _guessed(modes, qos, source, report)
        mode = mode or (usual if plugin == _BY_QOS else "")
    if plugin == _BY_QOS and not (mode and accounting):
        plugin = ""
    fields: dict[str, Any] = {
        "preempt_mode": usual.lower() if plugin else "requeue",
        "preempt_signal": bool(config.pop("PreemptParameters", "")),
    }
    ignored: dict[str, tuple[str, ...]] = {
        "site": () if plugin else ("PreemptMode", "PreemptExemptTime"),
        "partition": () if plugin == _BY_TIER else ("PreemptMode", "GraceTime"),
        "QOS": () if plugin == _BY_QOS else ("Preempt", "PreemptMode", "GraceTime"),
    }
    if not plugin:
        ignored["QOS"] += ("PreemptExemptTime",)
    why = f"Slurm ignores it under {plugin}" if plugin else "it has no effect without preemption"
    for kind, tables in (("site", {"": config}), ("partition", partitions), ("QOS", qos)):
        for name, table in tables.items():
            for key in ignored[kind]:
                rules.withdraw(table, key, why, Owner(kind, name), report)
    if plugin == _BY_TIER:
        for table in partitions.values():
            if table.setdefault("PreemptMode", mode or "OFF") == usual:
                del table["PreemptMode"]
    elif accounting:
        config["PreemptType"] = _BY_QOS  # on a site that does not preempt, no QOS may
    elif any("PriorityTier" in table for table in partitions.values()):
        fields["preempt_by_tier"] = False
    if not plugin and _is_told(source):
        why = "no job preempts another; only faults.Preempt does, and Slurm then requeues"
        report.change("PreemptType", why)
        report.explain(SITE, "PreemptType", why)
    return fields


def _is_told(source: Source) -> bool:
    """slurm.conf leaves out a key that has its default, while scontrol prints them all."""
    return "preempttype" in source.settings or (bool(source.settings) and not source.is_printed)


def _guessed(modes: list[str], qos: Mapping[str, Table], source: Source, report: Report) -> str:
    if _is_told(source) and not modes[0]:
        return ""
    if any("Preempt" in table for table in qos.values()):
        plugin, guess = _BY_QOS, f"As a QOS may preempt another, the copy has {_BY_QOS}"
    elif any(mode in _MODES for mode in modes):
        plugin, guess = _BY_TIER, f"As a PreemptMode is set, the copy has {_BY_TIER}"
    else:
        plugin, guess = (
            "",
            "Nothing hints at preemption, so in the copy only faults.Preempt does it",
        )
    report.assume("PreemptType", f"the file lacks it; `scontrol show config` prints it. {guess}")
    return plugin
