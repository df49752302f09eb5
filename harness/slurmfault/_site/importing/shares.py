"""Turn the percentages of a QOS with Flags=Relative into counts, which every release takes."""

from collections import Counter
from collections.abc import Iterable

from slurmfault._site import keys
from slurmfault._site.importing import rules
from slurmfault._site.importing.report import Owner, Report
from slurmfault._site.keys import Settings
from slurmfault._site.nodes import parse_gres


def totals(nodes: Iterable[Settings], *, is_billed_by_cpu: bool) -> dict[str, int]:
    """What those nodes have together, by the name of each resource."""
    total = Counter[str]()
    for node, count in Counter(nodes).items():
        cpus = count * int(node["CPUs"])
        total.update(node=count, cpu=cpus, mem=count * int(node["RealMemory"]))
        if is_billed_by_cpu:
            total["billing"] += cpus
        for gres in parse_gres(node.get("Gres", "").lower()):
            for name in {gres.name, f"{gres.name}:{gres.type}"}:
                total[f"gres/{name}"] += count * gres.number
    return total


def make_absolute(
    table: dict[str, str], total: dict[str, int], owner: Owner, report: Report
) -> None:
    for key in [key for key in table if "TRES" in key]:
        counts = []
        for option in keys.options(table[key]):
            name, _, share = option.lower().partition("=")
            if name not in total:
                why = "it is a percentage of a total that the file does not give"
                report.drop(f"{key}={option} of the QOS {owner.name}", why)
                continue
            # The database holds a percentage of memory as that many megabytes.
            percent = min(100, int(float(share.rstrip("m")))) if share[-1] not in "kgtp" else 100
            counts.append(f"{name}={percent * total[name] // 100}{'M' if name == 'mem' else ''}")
        why = "with Flags=Relative it is a percentage, so the copy has the count that it comes to"
        rules.withdraw(table, key, why, owner, report)
        if counts:
            table[key] = ",".join(counts)
