"""Import the settings of slurm.conf that are not about one node or partition."""

import re
from collections.abc import Collection
from typing import Any

from slurmfault._site import keys
from slurmfault._site.importing import confinement, hooks, preemption, rules, selection
from slurmfault._site.importing.reader import Entry, Source
from slurmfault._site.importing.report import SITE, Report
from slurmfault._site.importing.rules import (
    COUNT,
    MEMORY,
    NO,
    Rule,
    number,
    one_of,
    short,
    some_of,
    time,
)

_LIMITS = ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK")
_EXIT_CODES = rules.matching(r"\d+(-\d+)?")
_WEIGHTS = ("Age", "Assoc", "Fairshare", "JobSize", "Partition", "QOS")


def _digit(value: str) -> str | None:
    return {"YES": "1", "NO": "0"}.get(rules.yes_or_no(value) or "")


def _mpi(value: str) -> str | None:
    return "pmix" if value.lower().startswith("pmix") else one_of("pmi2")(value)


RULES = {
    "ClusterName": Rule(
        lambda value: value.lower() if re.fullmatch(r"[\w-]{1,40}", value, re.A) else None,
        ("linux",),
    ),
    "AccountingStorageEnforce": some_of(
        *("associations", "limits", "nojobs", "nosteps", "qos", "safe"),
        usual=("0",),
        all="associations,limits,qos,safe",
        **{"1": "associations", "2": "limits"},
    ),
    "DefMemPerCPU": MEMORY,
    "DefMemPerNode": MEMORY,
    "DefMemPerGPU": MEMORY,
    "DefCpuPerGPU": COUNT,
    "DependencyParameters": some_of("kill_invalid_depend", "max_depend_depth="),
    "EnforcePartLimits": Rule(
        one_of("ALL", "ANY", yes="ANY", up="ANY", true="ANY", **{"1": "ANY"}), ("no", "0", "false")
    ),
    "FirstJobId": Rule(number, ("0", "1")),
    "JobFileAppend": Rule(_digit, ("0",)),
    "JobRequeue": Rule(_digit, ("1",)),
    "KillOnBadExit": Rule(_digit, ("0",)),
    "LaunchParameters": some_of("use_interactive_step", "test_exec"),
    "Licenses": rules.matching(r"[\w.+-]+(:\d+)?"),
    "MaxArraySize": Rule(number),
    "MaxJobCount": Rule(number, ("10000",)),
    "MaxMemPerCPU": MEMORY,
    "MaxMemPerNode": MEMORY,
    "MaxStepCount": Rule(number, ("40000",)),
    "MaxTasksPerNode": Rule(short, ("512",)),
    "MinJobAge": Rule(number, ("300",)),
    "MpiDefault": Rule(_mpi, ("mpi/none",)),
    "OverTimeLimit": Rule(short, ("0",)),
    "PriorityType": Rule(one_of("priority/basic", "priority/multifactor")),
    "PriorityDecayHalfLife": Rule(time, ("7-00:00:00",)),
    "PriorityFavorSmall": NO,
    "PriorityFlags": some_of(
        *("ACCRUE_ALWAYS", "CALCULATE_RUNNING", "DEPTH_OBLIVIOUS", "INCR_ONLY", "MAX_TRES"),
        *("NO_FAIR_TREE", "SMALL_RELATIVE_TO_TIME"),
        *(f"NO_NORMAL_{factor}" for factor in ("ALL", "ASSOC", "PART", "QOS", "TRES")),
    ),
    "PriorityMaxAge": Rule(time, ("7-00:00:00", "00:00:00", "unlimited")),
    **{f"PriorityWeight{factor}": COUNT for factor in _WEIGHTS},
    "PrivateData": some_of(
        "accounts", "events", "jobs", "nodes", "partitions", "reservations", "usage", "users"
    ),
    "PrologFlags": some_of("Alloc", "Contain", "Serial"),
    "PropagateResourceLimits": some_of(*_LIMITS, "NONE", usual=("all",))._replace(
        unset=("", "(null)")
    ),
    "PropagateResourceLimitsExcept": some_of(*_LIMITS, "ALL"),
    "RequeueExit": _EXIT_CODES,
    "RequeueExitHold": _EXIT_CODES,
    "SchedulerParameters": some_of(
        "max_array_tasks=", "max_script_size=", "nohold_on_prolog_fail", "pack_serial_at_end"
    ),
    "SchedulerType": Rule(one_of("sched/builtin"), ("sched/backfill",)),
    "VSizeFactor": Rule(short, ("0", "unlimited")),
    "WaitTime": Rule(short, ("0", "unlimited")),
    **selection.RULES,
    **preemption.RULES,
}
# Where a stock Slurm differs from slurmfault's default site.
_STOCK = {"DefMemPerCPU": "0", "MaxArraySize": "1001", "AccountingStorageEnforce": "none"}
_MOVED = {
    ("schedulerparameters", "kill_invalid_depend"): ("dependencyparameters", "kill_invalid_depend"),
    ("slurmctldparameters", "preempt_send_user_signal"): ("preemptparameters", "send_user_signal"),
}
_TIMERS = ("slurmdtimeout", "messagetimeout", "killwait")
_WHY_DROPPED = (
    (
        r"slurm_|boot_time|hash_val|next_job_id|pmix",
        "scontrol prints it, but it is no setting of slurm.conf",
    ),
    ("taskplugin|usepam|tmpfs", rules.NOT_IMPORTED),
    (
        r".*(host|addr|machine|controller|port|portrange|dir|location|loc|file|prog|program|user|pass)"
        r"(\[\d+\])?$|auth|cred|crypto|jobcomp|.*debug|.*log(level|time)|accountingstor|returntoservice",
        "the copy has its own hosts, files, keys and logs",
    ),
    (
        r"proctrack|switch|topology|route|.*acctgather|suspend|resume|power|.*freq|health"
        r"|burst|nodefeat|tree|corespec|extsens|grestypes|x11|mpiparams",
        "it is about the site's hardware or its management",
    ),
    (f"({'|'.join(selection.RETIRED)}|fastschedule)$", "current releases do not have it"),
    ("", rules.NOT_IMPORTED),
)


def convert(source: Source, files: Collection[str], report: Report) -> dict[str, Any]:
    """The fields of `Site` that the general settings decide. `files` are those that it is given."""
    entry = _modernized(source.settings)
    if not entry:
        report.assume(
            "the general settings",
            "the file has none; `scontrol show config` prints them. The copy has slurmfault's "
            "usual ones: it has accounting, enforces --mem and shares nodes between jobs",
        )
    storage = entry.pop("accountingstoragetype", "" if entry else "slurmdbd").lower()
    container = (entry.pop("jobcontainertype", "") + entry.pop("namespacetype", "")).lower()
    fields: dict[str, Any] = {
        "accounting": "slurmdbd" in storage or "mysql" in storage or bool(source.qos),
        "private_tmp": "tmpfs" in container or "linux" in container,
        "memory_limits": confinement.limits_memory(entry, source, report),
    }
    if source.settings:
        report.change("AccountingStorageType", f"it became accounting={fields['accounting']}")
    if container.removeprefix("job_container/").removeprefix("namespace/") not in rules.UNSET:
        report.change("JobContainerType", f"it became private_tmp={fields['private_tmp']}")
    config = rules.apply(RULES, entry, SITE, report) | hooks.convert(entry, files, report)
    selection.settle(config, source, report)
    _settle_priority(config, source, report)
    rules.prefer_memory_per_node(config, SITE, report)
    if "PropagateResourceLimitsExcept" in config:
        why = "Slurm ignores it beside PropagateResourceLimitsExcept"
        rules.withdraw(config, "PropagateResourceLimits", why, SITE, report)
    if not fields["accounting"]:
        why = "the site has no accounting"
        rules.withdraw(config, "AccountingStorageEnforce", why, SITE, report)
    stock = dict(_STOCK) if source.settings else {}
    if any("realmemory" not in node for node in source.nodes):
        stock["DefMemPerCPU"] = "0"  # such a node has 1 MB, and our default would fit no job
    if "DefMemPerNode" in config:
        stock.pop("DefMemPerCPU", None)
    _report_the_rest(entry, source, report)
    return fields | {"config": config | {k: v for k, v in stock.items() if k not in config}}


def _modernized(settings: Entry) -> Entry:
    """Move what older releases set elsewhere, and what scontrol prints in another form."""
    entry = rules.with_job_defaults(settings)
    for (old, option), (new, renamed) in _MOVED.items():
        options = keys.options(entry.get(old, ""))
        if option in map(str.lower, options):
            entry[old] = ",".join(each for each in options if each.lower() != option)
            there = entry.get(new, "")
            entry[new] = renamed if there.lower() in rules.UNSET else f"{there},{renamed}"
    if "wckeys" in entry.get("accountingstorageenforce", "").lower():  # it implies this one
        entry["accountingstorageenforce"] += ",associations"
    if "licenses" in entry:
        entry["licenses"] = entry["licenses"].replace(";", ",").replace("*", ":")
    if "preemptmode" in entry:
        entry["preemptmode"] = preemption.without_needed_gang(entry["preemptmode"])
    return entry


def _settle_priority(config: dict[str, str], source: Source, report: Report) -> None:
    if "PriorityType" in config or not any(key.startswith("Priority") for key in config):
        return
    if selection.is_before_23_11(source):
        config["PriorityType"] = "priority/basic"
        why = "it is not set, which before Slurm 23.11 means priority/basic: no weight counts"
        report.change("PriorityType", why)
    else:
        why = "it is not set, so the weights count only if the Slurm that you run is 23.11 or later"
        report.assume("PriorityType", why)


def _report_the_rest(entry: Entry, source: Source, report: Report) -> None:
    """By key alone, since a value may be a password."""
    if version := re.match(r"\d\d\.\d\d", entry.pop("slurm_version", "")):
        why = "the copy runs the version that you choose, with --slurm or `slurm` in the table"
        report.change(f"SLURM_VERSION {version[0]}", why)
    for key, value in entry.items():
        name = source.spelling.get(key, key)
        if key in _TIMERS:
            report.change(name, "slurmfault shortens it, so that faults take seconds")
        elif value.lower() not in rules.UNSET:
            report.drop(name, next(why for pattern, why in _WHY_DROPPED if re.match(pattern, key)))
