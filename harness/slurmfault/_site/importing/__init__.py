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
from slurmfault._site.importing import general, nodes, partitions, qos, reader
from slurmfault._site.importing.report import Report
from slurmfault._site.keys import checked_settings
from slurmfault._site.site import Site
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
        require_count("nodes", real_count)
    source = reader.read(Path(path), report)
    found = general.convert(source, SiteFiles(given.get("files", {})), report)
    all_nodes = nodes.convert(source, report)
    tables = partitions.convert(source, all_nodes, report)
    found |= qos.convert(source, tables, found, report)
    partitions.settle_preemption(tables, found, report)
    found |= partitions.memberships(tables, report)
    found["node_groups"] = nodes.groups(all_nodes, tables, real_count, report)
    found["partitions"] = partitions.for_site(tables, len(all_nodes)) or ("normal",)
    if "config" in given:
        given["config"] = found["config"] | checked_settings("config", given["config"])
    try:
        return Imported(Site(**(found | given)), report)
    except UsageError as error:
        raise UsageError(f"The site from {os.fspath(path)}: {error}") from None
