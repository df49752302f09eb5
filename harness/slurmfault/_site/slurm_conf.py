"""Write a site as Slurm's configuration files."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from slurmfault._base.settings import data_directory, slowdown
from slurmfault._site import accounting, hostlist, keys, preemption, services
from slurmfault._site.keys import Settings, Tables
from slurmfault._site.nodes import NodeGroup
from slurmfault._site.releases import Release
from slurmfault._site.site import Site, node_groups

# In megabytes: a floor under every job's limit. The cgroups stay, for MemoryPressure.
_NO_MEMORY_LIMIT = ["MinRAMSpace=100000000", "ConstrainSwapSpace=no"]
#: As the SelectType of a site's config: whichever the release has when slurm.conf names none.
SLURMS_DEFAULT = "default"


class Timer(NamedTuple):
    name: str
    seconds: int
    stock: int


def _timers() -> dict[str, Timer]:
    def stretched(name: str, seconds: int, stock: int) -> Timer:
        return Timer(name, min(stock, math.ceil(seconds * slowdown())), stock)

    timers = (
        # Nodes are pinged every third of this, and slurmctld takes up to 2 s to note an answer.
        # After the clock has jumped, a ping that came sooner would find every node long dead.
        stretched("SlurmdTimeout", 12, 300),
        stretched("MessageTimeout", 5, 10),
        stretched("KillWait", 3, 30),
        # A requeued job waits this long before it may start again. Slurm allows no less.
        stretched("AuthInfo=cred_expire", 5, 120),
        Timer("SchedulerParameters=batch_sched_delay", 0, 3),
        Timer("SchedulerParameters=sched_interval", 1, 60),
        Timer("SchedulerParameters=bf_interval", 2, 30),
    )
    return {timer.name: timer for timer in timers}


def shortened_timers(site: Site) -> list[Timer]:
    def is_overridden(timer: Timer) -> bool:
        key, _, option = timer.name.partition("=")
        given = Settings(site.config.items())
        return key in given and (not option or f"{option}=" in given[key].lower())

    return [t for t in _timers().values() if t.seconds < t.stock and not is_overridden(t)]


def settings(site: Site, release: Release, cgroup: int) -> Settings:
    """slurm.conf without its nodes and partitions: our settings, overridden by the site's."""
    template = (data_directory("cluster") / "config/slurm.conf").read_text().splitlines()
    lines = [line for line in template if not line.startswith("#")]
    lines += [f"{timer.name}={timer.seconds}" for timer in _timers().values()]
    if release.uses_cgroups(cgroup):
        lines += ["ProctrackType=proctrack/cgroup", "TaskPlugin=task/cgroup"]
    else:
        lines += ["ProctrackType=proctrack/linuxproc", "TaskPlugin=task/none"]
    lines += release.settings
    lines += ["PreemptType=preempt/partition_prio", f"PreemptMode={preemption.cluster_mode(site)}"]
    lines += [f"GresTypes={gres.name}" for group in node_groups(site) for gres in group.gres]
    lines += services.JWT_SETTINGS * site.rest
    if site.preempt_signal:
        lines.append(release.preempt_signal)
    if site.accounting:
        lines += [
            "AccountingStorageType=accounting_storage/slurmdbd",
            "AccountingStorageHost=slurmctld",
            "AccountingStorageEnforce=associations,limits,qos",
            "AccountingStorageTRES=gres/gpu",
            *(f"AccountingStorageTRES={name}" for name in accounting.resources(site)),
        ]
    merged = Settings()
    for key, _, value in (line.partition("=") for line in lines):
        merged |= {key: keys.merge(merged.get(key, ""), value)}
    lists = [key.lower() for key in keys.MERGED]
    for key, given in site.config.items():
        ours = merged.get(key, "") if key.lower() in lists else ""
        merged |= {key: keys.merge(str(given), ours) if ours else str(given)}
    own = Settings(site.config.items())
    if "DefMemPerNode" in merged and "DefMemPerCPU" not in own:
        merged = merged.without("DefMemPerCPU")
    selection = merged["SelectType"].lower()
    if selection in ("select/linear", SLURMS_DEFAULT) and "SelectTypeParameters" not in own:
        merged = merged.without("SelectTypeParameters")
    if selection == SLURMS_DEFAULT:
        merged = merged.without("SelectType")
    if merged.get("AccountingStorageEnforce", "").lower() == "none":  # Slurm prints but refuses it
        merged = merged.without("AccountingStorageEnforce")
    return merged


def slurm_conf(site: Site, general: Settings) -> str:
    groups = node_groups(site)
    lines = general.words()
    lines += (" ".join([f"NodeName={g.hostlist}", *g.settings.words()]) for g in groups)
    real = hostlist.compress(name for group in groups if group.is_real for name in group.names)
    hidden = (
        f"Nodes={real} PriorityTier=65533 PreemptMode=OFF Hidden=YES AllowGroups=root "
        "DisableRootJobs=NO"
    )
    lines += (" ".join([f"PartitionName={n}", *own.words()]) for n, own in partitions(site).items())
    lines.append(f"PartitionName={preemption.PREEMPTOR} {hidden}")
    return _text(lines)


def partitions(site: Site) -> dict[str, Settings]:
    """Each as slurm.conf has it."""
    tables = Tables.of(site.partitions)
    has_default = any(table.get("Default", "").upper() == "YES" for table in tables.values())
    complete: dict[str, Settings] = {}
    shielded = preemption.shielded_partitions(site)
    for name, table in tables.items():
        usual = {"Nodes": "ALL", "MaxTime": "INFINITE", "GraceTime": site.grace_time}
        usual["Default"] = "NO" if complete or has_default else "YES"
        complete[name] = Settings(usual.items()) | table
        if name in shielded:
            complete[name] |= {"PreemptMode": "OFF"}
    return complete


def real_nodes(site: Site) -> str:
    """For our submit plugin: each partition's count of real and of allowed nodes."""
    is_real = {name: group.is_real for group in node_groups(site) for name in group.names}
    lines = []
    for name, table in partitions(site).items():
        members = is_real if table["Nodes"].upper() == "ALL" else hostlist.expand(table["Nodes"])
        most = int(table["MaxNodes"]) if table.get("MaxNodes", "").isdecimal() else len(members)
        real = sum(is_real.get(node, True) for node in members)
        lines.append(
            f"{name} {real} {min(most, len(members))} {table['Default'].upper() == 'YES':d}"
        )
    return _text(lines)


def cgroup_conf(site: Site, release: Release, cgroup: int, theirs: Settings) -> str:
    """Our settings, overridden by those of the site's own file."""
    lines = ["ConstrainRAMSpace=yes", "ConstrainSwapSpace=yes"]
    lines += _NO_MEMORY_LIMIT * (not site.memory_limits)
    if cgroup == 2 and release.uses_cgroups(cgroup):
        lines += ["IgnoreSystemd=yes", *release.cgroup_v2_settings]
    ours = Settings(line.partition("=")[::2] for line in lines)
    return _text(f"{key}={value}" for key, value in (ours | theirs).items())


def gres_conf(group: NodeGroup) -> str:
    """For one node. Slurm takes the count of any other resource from slurm.conf."""
    return _text(
        f"Name=gpu{f' Type={kind}' * bool(kind)} File=/dev/fakegpu{index}"
        for index, kind in enumerate(group.gpu_types)
    )


def plugstack_conf(site: Site) -> str:
    plugins = ["spank", *["private-tmp"] * site.private_tmp, *["gpus"] * site.simulate_gpus]
    return _text(f"required /usr/lib/slurmfault-{name}.so" for name in plugins)


def _text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
