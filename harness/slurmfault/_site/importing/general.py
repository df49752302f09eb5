"""Import the settings of slurm.conf that are not about one node or partition."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any

from slurmfault._site import keys
from slurmfault._site.importing import rules
from slurmfault._site.importing.reader import Entry, Source
from slurmfault._site.importing.report import Report
from slurmfault._site.importing.rules import COUNT, Rule, number, one_of, some_of, text, time
from slurmfault._site.keys import Settings

_NO = Rule(rules.yes_or_no, ("no", "0"))
_LIMITS = (
    "ALL",
    "AS",
    "CORE",
    "CPU",
    "DATA",
    "FSIZE",
    "MEMLOCK",
    "NOFILE",
    "NPROC",
    "RSS",
    "STACK",
)
_WEIGHTS = ("Age", "Assoc", "Fairshare", "JobSize", "Partition", "QOS")


def _digit(value: str) -> str | None:
    return {"YES": "1", "NO": "0"}.get(rules.yes_or_no(value) or "")


def _mpi(value: str) -> str | None:
    return "pmix" if value.lower().startswith("pmix") else one_of("pmi2")(value)


def _licenses(value: str) -> str | None:
    return text(
        ",".join(each.replace("*", ":") for each in re.split("[,;]", value) if "@" not in each)
    )


def _enforce(value: str) -> str | None:
    old = {
        "1": "associations",
        "2": "limits",
        "all": "associations,limits,qos,safe",
        "wckeys": "associations",
    }
    spelt = ",".join(old.get(option.lower(), option) for option in keys.options(value))
    return some_of("associations", "limits", "nojobs", "nosteps", "qos", "safe")(spelt)


_RULES = {
    "ClusterName": Rule(
        lambda value: value.lower() if re.fullmatch(r"[\w-]{1,40}", value, re.A) else None,
        ("linux",),
    ),
    "AccountingStorageEnforce": Rule(_enforce, ("0",)),
    "DefMemPerCPU": COUNT,
    "DefMemPerNode": COUNT,
    "DefMemPerGPU": COUNT,
    "DefCpuPerGPU": COUNT,
    "DependencyParameters": Rule(some_of("kill_invalid_depend", "max_depend_depth=")),
    "EnforcePartLimits": Rule(
        one_of("ALL", "ANY", yes="ANY", up="ANY", true="ANY", **{"1": "ANY"}), ("no", "0", "false")
    ),
    "FirstJobId": Rule(number, ("0", "1")),
    "JobFileAppend": Rule(_digit, ("0",)),
    "JobRequeue": Rule(_digit, ("1",)),
    "KillOnBadExit": Rule(_digit, ("0",)),
    "LaunchParameters": Rule(some_of("use_interactive_step", "test_exec")),
    "Licenses": Rule(_licenses),
    "MaxArraySize": Rule(number),
    "MaxJobCount": Rule(number, ("10000",)),
    "MaxMemPerCPU": COUNT,
    "MaxMemPerNode": COUNT,
    "MaxStepCount": Rule(number, ("40000",)),
    "MaxTasksPerNode": Rule(number, ("512",)),
    "MinJobAge": Rule(number, ("300",)),
    "MpiDefault": Rule(_mpi, ("mpi/none",)),
    "OverTimeLimit": Rule(number, ("0",)),
    "PreemptExemptTime": Rule(time, ("00:00:00", "unlimited")),
    "PriorityType": Rule(one_of("priority/basic", "priority/multifactor")),
    "PriorityDecayHalfLife": Rule(time, ("7-00:00:00", "00:00:00", "unlimited")),
    "PriorityFavorSmall": _NO,
    "PriorityFlags": Rule(
        some_of(
            *("ACCRUE_ALWAYS", "CALCULATE_RUNNING", "DEPTH_OBLIVIOUS", "INCR_ONLY", "MAX_TRES"),
            *("NO_FAIR_TREE", "NO_NORMAL_ALL", "SMALL_RELATIVE_TO_TIME"),
        )
    ),
    "PriorityMaxAge": Rule(time, ("7-00:00:00", "00:00:00", "unlimited")),
    **{f"PriorityWeight{factor}": COUNT for factor in _WEIGHTS},
    "PrivateData": Rule(
        some_of(
            "accounts", "events", "jobs", "nodes", "partitions", "reservations", "usage", "users"
        )
    ),
    "PrologFlags": Rule(some_of("Alloc", "Contain", "Serial")),
    "PropagateResourceLimits": Rule(some_of(*_LIMITS), ("all",)),
    "PropagateResourceLimitsExcept": Rule(some_of(*_LIMITS)),
    "RequeueExit": Rule(text),
    "RequeueExitHold": Rule(text),
    "SchedulerParameters": Rule(
        some_of(
            "max_array_tasks=", "max_script_size=", "nohold_on_prolog_fail", "pack_serial_at_end"
        )
    ),
    "SchedulerType": Rule(one_of("sched/builtin"), ("sched/backfill",)),
    "SelectTypeParameters": Rule(
        some_of(
            *rules.SELECT_OPTIONS,
            "CR_LLN",
            "CR_Pack_Nodes",
            "CR_ONE_TASK_PER_CORE",
            "CR_CORE_DEFAULT_DIST_BLOCK",
        )
    ),
    "VSizeFactor": COUNT,
    "WaitTime": COUNT,
}
# Where a stock Slurm differs from slurmfault's default site.
_STOCK = {"DefMemPerCPU": "0", "MaxArraySize": "1001", "AccountingStorageEnforce": "none"}
_HOOKS = (
    *("Prolog", "Epilog", "PrologSlurmctld", "EpilogSlurmctld"),
    *("TaskProlog", "TaskEpilog", "SrunProlog", "SrunEpilog"),
)
_FILTERS = {"JobSubmitPlugins": "job_submit.lua", "CliFilterPlugins": "cli_filter.lua"}
_TIMERS = ("slurmdtimeout", "messagetimeout", "killwait")
_WHY_DROPPED = (
    (
        r"slurm_|boot_time|hash_val|next_job_id|cgroup|constrain|allowed|m(ax|in)(ram|swap|kmem)|pmix",
        "scontrol prints it, but it is no setting of slurm.conf",
    ),
    (
        r".*(host|addr|machine|controller|port|portrange|dir|location|loc|file|prog|program|user|pass)"
        r"(\[\d+\])?$|auth|cred|crypto|jobcomp|.*debug|.*log|accountingstor|returntoservice",
        "the copy has its own hosts, files, keys and logs",
    ),
    (
        r"proctrack|taskplugin|switch|topology|route|.*acctgather|suspend|resume|power|.*freq|health"
        r"|burst|nodefeat|tree|corespec|extsens|usepam|tmpfs|grestypes|x11|mpiparams",
        "it is about the site's hardware or its management",
    ),
    ("", "it only tunes Slurm, or current releases do not have it"),
)


def convert(source: Source, files: Collection[str], report: Report) -> dict[str, Any]:
    """The fields of `Site` that the general settings decide. `files` are those that it is given."""
    entry = dict(source.settings)
    is_complete = len(entry) > 0  # a paste of only some commands says nothing of the rest
    _modernize(entry)
    fields: dict[str, Any] = {}
    if is_complete:
        fields["memory_limits"] = _limits_memory(entry, source.cgroup)
    storage = entry.pop("accountingstoragetype", "" if is_complete else "slurmdbd").lower()
    fields["accounting"] = "slurmdbd" in storage or "mysql" in storage or bool(source.qos)
    container = entry.pop("jobcontainertype", "") + entry.pop("namespacetype", "")
    fields["private_tmp"] = "tmpfs" in container.lower() or "linux" in container.lower()
    for key, name in (("AccountingStorageType", "accounting"), ("JobContainerType", "private_tmp")):
        if fields[name]:
            report.change(key, f"it became {name}=True")
    fields |= _preemption(entry)
    selection = _selection(entry, report)
    config = Settings(rules.apply(_RULES, entry, report).items())
    if entry.pop("propagatenone", ""):
        config |= {"PropagateResourceLimits": "NONE"}
    config = _consistent(config, selection, accounting=fields["accounting"])
    stock = {key: value for key, value in _STOCK.items() if is_complete and key not in config}
    if not is_complete and any("realmemory" not in node for node in source.nodes):
        stock["DefMemPerCPU"] = "0"  # such a node has 1 MB, and our default would fit no job
    config |= Settings(stock.items()).without(*["DefMemPerCPU"] * ("DefMemPerNode" in config))
    fields["config"] = config | fields["config"] | _hooks(entry, files, report)
    _report_the_rest(entry, source, report)
    return fields


def _modernize(entry: Entry) -> None:
    """Move what older releases set elsewhere, and what scontrol prints in another form."""
    if "kill_invalid_depend" in entry.get("schedulerparameters", "").lower():
        entry["dependencyparameters"] = (
            f"{entry.get('dependencyparameters', '')},kill_invalid_depend"
        )
    for key, _, value in (
        each.partition("=") for each in keys.options(entry.pop("jobdefaults", ""))
    ):
        entry[key.lower()] = value
    if entry.get("propagateresourcelimits", "").upper() == "NONE":
        entry["propagatenone"] = "yes"


def _limits_memory(entry: Entry, cgroup: Entry) -> bool:
    said = (cgroup | entry).get("constrainramspace", "no" if cgroup else "yes")
    by_cgroup = "cgroup" in entry.get("taskplugin", "").lower() and rules.yes_or_no(said) == "YES"
    by_polling = "overmemorykill" in entry.get("jobacctgatherparams", "").lower()
    return by_cgroup or by_polling or rules.yes_or_no(entry.get("memlimitenforce", "")) == "YES"


def _preemption(entry: Entry) -> dict[str, Any]:
    """`partitions.settle_preemption` completes this."""
    plugin = entry.pop("preempttype", "").lower()
    modes = keys.options(entry.pop("preemptmode", "off").lower())
    mode = next((each for each in ("requeue", "cancel", "suspend") if each in modes), "off")
    options = entry.pop("preemptparameters", "") + entry.get("slurmctldparameters", "")
    kind = next((kind for kind in ("qos", "partition_prio") if plugin.endswith(kind)), "none")
    return {
        "config": Settings([("PreemptType", f"preempt/{kind}")]),
        "preempt_mode": mode,
        "preempt_signal": "send_user_signal" in options.lower(),
    }


def _selection(entry: Entry, report: Report) -> str:
    plugin = entry.pop("selecttype", "").lower()
    if plugin.endswith("linear"):
        report.keep("SelectType")
    elif plugin and not plugin.endswith("cons_tres"):
        report.change("SelectType", "select/cons_tres has taken the place of that plugin")
    return "select/linear" if plugin.endswith("linear") else ""


def _consistent(config: Settings, selection: str, *, accounting: bool) -> Settings:
    """Leave out what Slurm refuses together, though an older release took it."""
    given = keys.options(config.get("SelectTypeParameters", ""))
    units = [each for each in given if each in rules.SELECT_OPTIONS]
    if selection:
        options = [
            "CR_Memory" if any("Memory" in unit for unit in units) else "CR_ONE_TASK_PER_CORE"
        ]
        config |= {"SelectType": selection, "SelectTypeParameters": options[0]}
    elif given:
        unit = next((each for each in units if each != "CR_Memory"), "CR_Core_Memory")
        config |= {"SelectTypeParameters": ",".join([unit, *(e for e in given if e not in units)])}
    for first, second in (
        ("DefMemPerCPU", "DefMemPerNode"),
        ("MaxMemPerCPU", "MaxMemPerNode"),
        ("PropagateResourceLimitsExcept", "PropagateResourceLimits"),
    ):
        config = config.without(second) if first in config else config
    return config if accounting else config.without("AccountingStorageEnforce")


def _hooks(entry: Entry, files: Collection[str], report: Report) -> dict[str, str]:
    """A hook is kept only if the user brings its file."""
    kept = {}
    for key in _HOOKS:
        path = entry.pop(key.lower(), "") or entry.pop(f"{key.lower()}[0]", "")
        if any(fnmatchcase(file, path) for file in files):
            kept[key] = path
        elif path.lower() not in rules.UNSET:
            report.drop(
                f"{key}={path}", "the site's script is not here; give it in files to keep it"
            )
    for key, script in _FILTERS.items():
        plugins = [
            each.rpartition("/")[2].lower() for each in keys.options(entry.pop(key.lower(), ""))
        ]
        usable = [
            "require_timelimit",
            "all_partitions",
            *["lua"] * (f"/etc/slurm/{script}" in files),
        ]
        if chosen := [each for each in plugins if each in usable]:
            kept[key] = ",".join(chosen)
        for plugin in (each for each in plugins if each not in (*usable, *rules.UNSET)):
            why = f"the site's script is not here; give /etc/slurm/{script} in files to keep it"
            report.drop(f"{key}={plugin}", why if plugin == "lua" else "the copy lacks that plugin")
    for key in kept:
        report.keep(key)
    return kept


def _report_the_rest(entry: Entry, source: Source, report: Report) -> None:
    """By key alone, since a value may be a password."""
    for key, value in entry.items():
        name = source.spelling.get(key, key)
        if key in _TIMERS:
            report.change(name, "slurmfault shortens it, so that faults take seconds")
        elif value.lower() not in rules.UNSET:
            report.drop(name, next(why for pattern, why in _WHY_DROPPED if re.match(pattern, key)))
