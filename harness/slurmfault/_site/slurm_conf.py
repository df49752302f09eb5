"""Write a site as Slurm's configuration files."""

import math
from typing import NamedTuple

from slurmfault._base.settings import data_directory, slowdown
from slurmfault._site import keys
from slurmfault._site.keys import Settings
from slurmfault._site.releases import Release
from slurmfault._site.site import Site

# Hidden and for root alone. Its jobs outrank all others, and are the harness's own.
PREEMPTOR_PARTITION = "slurmfault-preemptor"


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
        given = Settings((key, str(value)) for key, value in site.config.items())
        return key in given and (not option or f"{option}=" in given[key].lower())

    return [t for t in _timers().values() if t.seconds < t.stock and not is_overridden(t)]


def gpu_count(site: Site) -> int:
    return site.gpus * max(1, len(site.gpu_types))


def files(site: Site, release: Release, cgroup: int) -> dict[str, str]:
    """The contents of /etc/slurm, for a host with that cgroup version."""
    lines = [f"{key}={value}" for key, value in settings(site, release, cgroup).items()]
    lines += [_node_line(site), *_partition_lines(site)]
    cgroups = ["ConstrainRAMSpace=yes", "ConstrainSwapSpace=yes"]
    if cgroup == 2 and release.uses_cgroups(cgroup):
        cgroups += ["IgnoreSystemd=yes", *release.cgroup_v2_settings]
    contents = {"slurm.conf": lines, "cgroup.conf": cgroups, "gres.conf": _gres_lines(site)}
    return {name: "".join(f"{line}\n" for line in text) for name, text in contents.items()}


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
    mode = "SUSPEND,GANG" if site.preempt_mode == "suspend" else site.preempt_mode.upper()
    lines += ["PreemptType=preempt/partition_prio", f"PreemptMode={mode}"]
    if site.preempt_signal:
        lines.append(release.preempt_signal)
    if site.accounting:
        lines += [
            "AccountingStorageType=accounting_storage/slurmdbd",
            "AccountingStorageHost=slurmctld",
            "AccountingStorageEnforce=associations,limits,qos",
            "AccountingStorageTRES=gres/gpu",
        ]
    merged = Settings()
    for key, _, value in (line.partition("=") for line in lines):
        merged |= {key: keys.merge(merged.get(key, ""), value)}
    lists = [key.lower() for key in keys.MERGED]
    for key, given in site.config.items():
        ours = merged.get(key, "") if key.lower() in lists else ""
        merged |= {key: keys.merge(str(given), ours) if ours else str(given)}
    return merged


def _node_line(site: Site) -> str:
    line = (
        f"NodeName=c[1-{site.nodes}] Sockets=1 CoresPerSocket={site.cpus} ThreadsPerCore=1 "
        f"RealMemory={site.memory_mb}"
    )
    if site.gpus:
        kinds = [f"gpu:{kind}" for kind in site.gpu_types] or ["gpu"]
        line += " Gres=" + ",".join(f"{kind}:{site.gpus}" for kind in kinds)
    if site.features:
        line += " Features=" + ",".join(site.features)
    return line


def _partition_lines(site: Site) -> list[str]:
    lines = [
        f"PartitionName={name} Nodes=ALL MaxTime=INFINITE GraceTime={site.grace_time} "
        f"Default={'YES' if name == site.partitions[0] else 'NO'}"
        for name in site.partitions
    ]
    preemptor = "Nodes=ALL PriorityTier=100 PreemptMode=OFF Hidden=YES AllowGroups=root"
    return [*lines, f"PartitionName={PREEMPTOR_PARTITION} {preemptor}"]


def _gres_lines(site: Site) -> list[str]:
    kinds = [f" Type={kind}" for kind in site.gpu_types] or [""]
    return [
        f"Name=gpu{kinds[index // site.gpus]} File=/dev/fakegpu{index}"
        for index in range(gpu_count(site))
    ]
