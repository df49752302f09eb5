"""Make a `Site` from a real one's slurm.conf, or from what its commands print.

The file is only read as text: nothing that it names is run, and no address in it is used.
"""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_count, require_one_of
from slurmfault._site import keys, limits, releases, slurm_conf
from slurmfault._site.importing import general, nodes, partitions, preemption, qos, reader
from slurmfault._site.importing.report import SITE, Owner, Report
from slurmfault._site.keys import Settings, Tables, checked_settings
from slurmfault._site.site import Site, node_groups
from slurmfault._site.site_files import SiteFiles


class Imported(NamedTuple):
    site: Site
    report: Report


def import_site(path: str | os.PathLike[str], fields: Mapping[str, Any]) -> Imported:
    """`fields` are those of `Site`, to set on top. `nodes` is how many nodes are to be real."""
    given, report = dict(fields), Report()
    for name in given:
        require_one_of("Site field", name, (field.name for field in dataclasses.fields(Site)))
    if (real_count := given.pop("nodes", None)) is not None:
        limits.require_printable("nodes", real_count)
        require_count("nodes", real_count)
        limits.require_at_most("nodes", real_count, limits.MOST_REAL_NODES)
    source = reader.read(Path(path), report)
    try:
        found = _fields(source, SiteFiles(given.get("files", {})), real_count, report)
        if "config" in given:
            own = checked_settings("config", given["config"])
            given["config"] = Settings(found["config"].items()) | own
        site = Site(**(found | given))
    except UsageError as error:
        raise UsageError(f"The site from {os.fspath(path)}: {error}") from None
    written = _as_written(site)
    report.settle(lambda owner: written.get(owner, {}))
    return Imported(site, report)


def _fields(
    source: reader.Source, files: SiteFiles, real_count: int | None, report: Report
) -> dict[str, Any]:
    found = general.convert(source, files, report)
    accounting = found["accounting"]
    all_nodes = nodes.convert(source, report)
    all_partitions = partitions.convert(source, all_nodes, report, accounting=accounting)
    all_qos = qos.convert(source, all_partitions, all_nodes, report)
    qos.report_unknown_limits(source, found["config"], report, accounting=accounting)
    tables = {name: partition.settings for name, partition in all_partitions.items()}
    found |= preemption.settle(
        found["config"], tables, all_qos, source, report, accounting=accounting
    )
    found |= partitions.memberships(all_partitions, report)
    found["qos"] = qos.for_site(all_qos, all_partitions, report)
    found["node_groups"] = nodes.groups(all_nodes, all_partitions, real_count, report)
    found["partitions"] = partitions.for_site(all_partitions, len(all_nodes)) or ("normal",)
    if real_count and not all_nodes:
        found["nodes"] = real_count
    return found


def _as_written(site: Site) -> dict[Owner, Settings]:
    """What the copy's Slurm is given, without what the harness adds to the site's own values."""
    general = slurm_conf.settings(site, releases.RELEASES[releases.DEFAULT], cgroup=2)
    general |= {key: value for key, value in site.config.items() if key in keys.MERGED}
    general |= {"PreemptMode": general["PreemptMode"].removesuffix(",GANG")}
    written = {SITE: general}
    for group in node_groups(site):
        written |= {Owner("node", name): group.settings for name in group.names}
    by_tier = site.preempt_by_tier and general["PreemptType"] == "preempt/partition_prio"
    inherited = Settings([("PreemptMode", site.preempt_mode)] if by_tier else [])
    for name, table in slurm_conf.partitions(site).items():
        own = Tables.of(site.partitions)[name]
        usual = [key for key in ("GraceTime", "PreemptMode") if key not in own]
        written[Owner("partition", name)] = inherited | table.without(*usual)
    return written | {Owner("QOS", name): table for name, table in Tables.of(site.qos).items()}
