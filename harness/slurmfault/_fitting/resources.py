"""Grow a site until Slurm would accept a submission."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from slurmfault._base import amounts
from slurmfault._base.errors import UsageError
from slurmfault._fitting.sbatch_wrapper import count_of, fewer_nodes, is_placeholder, node_count
from slurmfault._script import sbatch
from slurmfault._site.keys import Tables
from slurmfault._site.site import Site, is_described

Submission = Mapping[str, str]
"""sbatch's options, by their long names."""

# No option, but the number of nodes that the job's other parts take.
_BESIDES = "other nodes"
_NAME = re.compile(r"\w[\w.+@:-]*", re.ASCII)
_SIZES = re.compile(r"nodes|ntasks|cpus|mincpus|mem(?!-bind)|gpus|gres$|array")
_MOST_DIGITS = 12
_DEFAULT_MB_PER_CPU = 1000
_STOCK_ARRAY_SIZE = 10_001
_MOST_HOST_MEMORY_MB = 16 << 10
_CONFIG = {
    # A job whose dependency failed would otherwise wait for ever, and pass for a hang.
    "DependencyParameters": "kill_invalid_depend",
    # Without a file, slurmstepd tells nobody why it could not open a job's log.
    "SlurmdLogFile": "/run/slurmfault/log/steps.log",
}
_LISTS = {
    "partitions": "partition",
    "accounts": "account",
    "qos": "QOS",
    "features": "node feature",
    "gpu_types": "GPU type",
    "apt": "system package",
}
_AMOUNTS = {
    "nodes": "{} nodes, of which one is a spare",
    "cpus": "{} CPUs on each node",
    "memory_mb": "{} MB on each node, as Slurm counts",
    "gpus": "{} GPUs of each type on each node",
}


def parts(*sources: Sequence[sbatch.Option]) -> list[dict[str, str]]:
    """A submission for each part of a job. Slurm gives no two parts the same node."""
    found = sbatch.parts_of(*sources)
    if not found[1:]:
        return found
    require_sane(found)
    counts = [node_count({**part, **fewer_nodes(part)}) for part in found]
    return [part | {_BESIDES: str(sum(counts) - n)} for part, n in zip(found, counts, strict=True)]


def require_sane(submissions: Iterable[Submission]) -> None:
    for asked in submissions:
        for name, text in asked.items():
            if _SIZES.match(name) and re.search(rf"\d{{{_MOST_DIGITS + 1}}}", text):
                raise UsageError(
                    f"The job's --{name} has a number of more than {_MOST_DIGITS} digits, which "
                    "no site could give it. Correct that option."
                )


def fitted(site: Site, submissions: Iterable[Submission]) -> Site:
    site = replace(site, config={**_CONFIG, **site.config})
    for submission in submissions:
        asked = {
            name: text
            for name, text in {**submission, **fewer_nodes(submission)}.items()
            if "$" not in text and not is_placeholder(name, text)
        }
        site = _with_names(site, asked) if is_described(site) else _grown(site, asked)
    return site


def is_too_large(step: Submission, submissions: Sequence[Submission]) -> bool:
    """Whether no job has the CPUs for each task of a step. Such an srun waits, and never fails."""

    def cpus(asked: Submission) -> int:
        tasks = count_of(asked, "ntasks")
        tasks = tasks or node_count(asked) * (count_of(asked, "ntasks-per-node") or 1)
        return tasks * (count_of(asked, "cpus-per-task") or 1)

    return count_of(step, "cpus-per-task") > 1 and all(
        job.get("ntasks") != "" and cpus({**job, **step}) > cpus(job) for job in submissions
    )


def with_whole_nodes(
    site: Site, submissions: Sequence[Submission], steps: Sequence[Submission]
) -> Site:
    """Each job gets all of its nodes, which are large enough for its steps."""
    if is_described(site):
        return site
    site = fitted(site, ({**job, **step} for job in submissions for step in steps))
    return replace(site, partitions={n: {"OverSubscribe": "EXCLUSIVE"} for n in site.partitions})


def asks_for_gpus(asked: Submission) -> bool:
    return "gpu" in asked.get("gres", "") or any(name.startswith("gpus") for name in asked)


def adaptations(before: Site, after: Site) -> list[str]:
    lines = [
        f"added the {noun} {name}"
        for field, noun in _LISTS.items()
        for name in getattr(after, field)
        if name not in getattr(before, field)
    ]
    lines += [
        text.format(getattr(after, field))
        for field, text in _AMOUNTS.items()
        if getattr(after, field) != getattr(before, field)
    ]
    if is_described(before):
        lines.append("kept the site's own nodes, partitions and limits, and did not grow them")
    elif is_described(after):
        lines.append("a job gets whole nodes, since its srun asks for more than the job does")
    if after.simulate_gpus and not before.simulate_gpus:
        lines.append(
            f"simulated GPUs of {after.gpu_memory_mb} MB: the CPU does their sums, and their "
            "messages are imitations"
        )
    if after.ssh and not before.ssh:
        lines.append("let ssh reach the cluster's own hosts")
    if (size := after.config.get("MaxArraySize")) != before.config.get("MaxArraySize"):
        lines.append(f"allowed array indices below {size}")
    return lines


def _with_names(site: Site, asked: Submission) -> Site:
    """A real site's limits stand. Its files do not list its accounts, and seldom all its QOS."""
    accounts, qos = (_NAME.findall(asked.get(name, "").lower()) for name in ("account", "qos"))
    site = replace(site, accounts=(*site.accounts, *accounts))
    return site if isinstance(site.qos, Tables) else replace(site, qos=(*site.qos, *qos))


def _grown(site: Site, asked: Submission) -> Site:
    count = partial(count_of, asked)

    def megabytes(name: str) -> int:
        return math.ceil((amounts.size(asked.get(name, "").upper()) or 0) / (1 << 20))

    def more(names: Iterable[str], text: str) -> tuple[str, ...]:
        return (*names, *_NAME.findall(text))

    nodes = node_count(asked)
    tasks_per_node = count("ntasks-per-node") or math.ceil(count("ntasks") / nodes) or 1
    gpu_types, gpus = _gpus(asked, nodes, tasks_per_node)
    tasks_per_node = max(tasks_per_node, gpus * count("ntasks-per-gpu"))
    cpus = max(tasks_per_node * (count("cpus-per-task") or 1), gpus * count("cpus-per-gpu"))
    cpus = max(cpus, count("mincpus"))
    memory = max(megabytes("mem"), megabytes("mem-per-cpu") * cpus, megabytes("mem-per-gpu") * gpus)
    config = dict(site.config)
    last_index = max(map(int, re.findall(r"\d+", asked.get("array", ""))), default=0)
    if last_index >= int(config.get("MaxArraySize", _STOCK_ARRAY_SIZE)):
        config["MaxArraySize"] = last_index + 1
    return replace(
        site,
        nodes=max(site.nodes, nodes + count(_BESIDES) + 1),
        cpus=max(site.cpus, cpus),
        memory_mb=max(site.memory_mb, memory, cpus * _DEFAULT_MB_PER_CPU),
        host_memory_mb=max(site.host_memory_mb, min(memory, _MOST_HOST_MEMORY_MB)),
        gpus=max(site.gpus, gpus),
        gpu_types=(*site.gpu_types, *gpu_types),
        partitions=more(site.partitions, asked.get("partition", "")),
        accounts=more(site.accounts, asked.get("account", "").lower()),
        qos=more(site.qos, asked.get("qos", "").lower()),
        features=more(site.features, re.sub(r"\*\d+|:", " ", asked.get("constraint", ""))),
        config=config,
    )


def _gpus(asked: Submission, nodes: int, tasks_per_node: int) -> tuple[list[str], int]:
    """The types that are named, and how many a node needs."""
    gres = re.findall(r"(?:^|[,:])gpu\b:?([^,]*)", asked.get("gres", ""))
    wishes = [(text, 1.0) for text in gres]
    shares = {"gpus": 1 / nodes, "gpus-per-node": 1, "gpus-per-task": tasks_per_node}
    for name in shares.keys() & asked.keys():
        wishes += [(text, shares[name]) for text in asked[name].split(",")]
    types, most = [], 0
    for text, share in wishes:
        parts = text.split(":")
        number = int(parts.pop()) if parts[-1].isdecimal() else 1
        types += [part for part in parts if _NAME.fullmatch(part)]
        most = max(most, math.ceil(number * share))
    return sorted(types), most
