"""Import a site's prologs, epilogs and filters. Each is kept only if the user brings its file."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from slurmfault._site import keys
from slurmfault._site.importing import rules
from slurmfault._site.importing.reader import Entry
from slurmfault._site.importing.report import SITE, Report

SCRIPTS = (
    *("Prolog", "Epilog", "PrologSlurmctld", "EpilogSlurmctld"),
    *("TaskProlog", "TaskEpilog", "SrunProlog", "SrunEpilog"),
)
FILTERS = {"JobSubmitPlugins": "job_submit.lua", "CliFilterPlugins": "cli_filter.lua"}


def convert(entry: Entry, files: Collection[str], report: Report) -> dict[str, str]:
    """Takes their keys out of `entry`."""
    found: dict[str, str] = {}
    for key in SCRIPTS:
        paths = [entry.pop(each) for each in list(entry) if each.partition("[")[0] == key.lower()]
        for path in (path for path in paths if path.lower() not in rules.UNSET):
            if not any(fnmatchcase(file, path) for file in files):
                why = "the site's script is not here; give it in files to keep it"
                report.drop(f"{key}={path}", why)
            elif found.setdefault(key, path) != path:
                report.drop(f"{key}={path}", "the copy runs only one script of each kind")
    for key, script in FILTERS.items():
        usable = ["require_timelimit", "all_partitions"] if key == "JobSubmitPlugins" else []
        if f"/etc/slurm/{script}" in files:
            usable.append("lua")
        named = keys.options(entry.pop(key.lower(), "").lower())
        plugins = [each.rpartition("/")[2] for each in named if each not in rules.UNSET]
        if chosen := [each for each in plugins if each in usable]:
            found[key] = ",".join(chosen)
        for plugin in (each for each in plugins if each not in usable):
            why = f"the site's script is not here; give /etc/slurm/{script} in files to keep it"
            report.drop(f"{key}={plugin}", why if plugin == "lua" else "the copy lacks that plugin")
    for key, value in found.items():
        report.read(SITE, key, value)
    return found
