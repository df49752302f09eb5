"""Import what a site holds its jobs to: memory, cores and devices."""

import re

from slurmfault._site import cgroups
from slurmfault._site.importing import rules
from slurmfault._site.importing.reader import Entry, Source
from slurmfault._site.importing.report import Report

# scontrol prints these among the settings of slurm.conf.
_OF_CGROUP_CONF = re.compile(
    r"cgroup|constrain|allowed|m(ax|in)(ram|swap|kmem)|memoryswappiness|ignoresystemd"
    r"|enablecontrollers|taskaffinity|signalchildren|systemdtimeout"
)
_MEMORY = "memory limits"
_DROPPED = cgroups.IMPOSSIBLE | {
    "ConstrainCores": "the jobs of all nodes would crowd onto the machine's first cores"
}


def limits_memory(entry: Entry, source: Source, report: Report) -> bool:
    """Whether a job is killed at its --mem. Takes the keys of cgroup.conf out of `entry`."""
    printed = {key: entry.pop(key) for key in list(entry) if _OF_CGROUP_CONF.match(key)}
    given = (source.cgroup or {}) | printed
    said = given.pop("constrainramspace", "" if source.cgroup is None else "no")
    for key, value in given.items():
        if value.lower() not in rules.UNSET and rules.yes_or_no(value) != "NO":
            why = _DROPPED.get(key, "the copy has a cgroup.conf of its own, and no swap")
            report.drop(source.spelling[key], why)
    if not source.settings and not said:
        return True
    has_plugin = "cgroup" in entry.get("taskplugin", "").lower() or not source.settings
    if has_plugin and rules.yes_or_no(said) == "YES":
        report.change("ConstrainRAMSpace", "it became memory_limits=True")
        return True
    polls = "overmemorykill" in entry.get("jobacctgatherparams", "").lower()
    if polls or rules.yes_or_no(entry.get("memlimitenforce", "")) == "YES":
        report.change(_MEMORY, "the site polls a job's memory, and the copy enforces it at once")
        return True
    if not said:
        assumed = (
            "TaskPlugin has task/cgroup, so the copy kills a job at its --mem"
            if has_plugin
            else "TaskPlugin has no task/cgroup, so the copy kills no job at its --mem"
        )
        why = f"no cgroup.conf is beside the file. {assumed}; memory_limits changes that"
        report.assume(_MEMORY, why)
        return has_plugin
    lack = "ConstrainRAMSpace is off" if has_plugin else "TaskPlugin has no task/cgroup"
    report.change(_MEMORY, f"{lack}, so memory_limits=False: no job is killed at its --mem")
    return False
