"""How a site preempts, and the hidden job through which `faults.Preempt` makes it do so."""

from typing import NamedTuple

from slurmfault._base import amounts
from slurmfault._site import keys
from slurmfault._site.keys import Settings, Tables
from slurmfault._site.site import Site

#: A partition, and where the site needs one a QOS, for root alone. Their jobs outrank all others.
PREEMPTOR = "slurmfault-preemptor"

SITE_SUBMIT_FILTER = "/etc/slurm/job_submit.site.lua"
SUBMIT_FILTER = f"""-- The site's filter sees all jobs but slurmfault's preemptor.
dofile("{SITE_SUBMIT_FILTER}")
local site_submit = slurm_job_submit
function slurm_job_submit(job, partitions, uid)
    if uid == 0 and job.partition == "{PREEMPTOR}" then return slurm.SUCCESS end
    return site_submit(job, partitions, uid)
end
return slurm.SUCCESS
"""
#: slurm.conf without the site's filters for clients, for the sbatch of the hidden job.
UNFILTERED_CONF = "/etc/slurm/unfiltered.conf"


class Rule(NamedTuple):
    """What preemption means for one job."""

    suspends: bool = False
    grace_time: int = 0
    exempt_time: int = 0
    """Seconds from its start in which the job cannot be preempted."""
    refusal: str = ""
    """Why the site never preempts it, if so."""


def plugin(site: Site) -> str:
    name = Settings(site.config.items()).get("PreemptType", "preempt/partition_prio")
    return name.lower().removeprefix("preempt/")


def cluster_mode(site: Site) -> str:
    if plugin(site) == "none":
        return "OFF"
    tables = (*Tables.of(site.partitions).values(), *Tables.of(site.qos).values())
    modes = [site.preempt_mode, *(table.get("PreemptMode", "") for table in tables)]
    needs_gang = any("suspend" in mode.lower() for mode in modes)
    return site.preempt_mode.upper() + ",GANG" * needs_gang


def shielded_partitions(site: Site) -> set[str]:
    """Those whose jobs Slurm would preempt for a higher tier, although the site does not."""
    if site.preempt_by_tier or plugin(site) != "partition_prio":
        return set()
    given = {n: own.get("PriorityTier", "1") for n, own in Tables.of(site.partitions).items()}
    tiers = {name: int(tier) if tier.isdecimal() else 1 for name, tier in given.items()}
    highest = max(tiers.values())
    return {name for name, tier in tiers.items() if tier < highest}


def needs_qos(site: Site) -> bool:
    """Whether the hidden job needs a QOS: to preempt with, or to escape the usual limits."""
    return site.accounting and (plugin(site) == "qos" or isinstance(site.qos, Tables))


def preemptable_qos(site: Site) -> list[str]:
    """Those that another may preempt. If the site names none, then all."""
    lists = (table.get("Preempt", "") for table in Tables.of(site.qos).values())
    return list(dict.fromkeys(name for each in lists for name in keys.options(each))) or [*site.qos]


def rule(site: Site, partition: str, qos: str) -> Rule:
    """For a job in that partition, with that QOS."""
    config = Settings(site.config.items())
    # Slurm keeps the names of QOS in lower case.
    of_qos = {name.lower(): table for name, table in Tables.of(site.qos).items()}.get(
        qos, Settings()
    )
    if plugin(site) == "none":
        return Rule(refusal="the site has PreemptType=preempt/none")
    if plugin(site) == "qos":
        if qos not in map(str.lower, preemptable_qos(site)):
            return Rule(refusal=f"no QOS of the site may preempt the QOS {qos}")
        what, own = f"the QOS {qos}", of_qos
    else:
        what, own = (
            f"the partition {partition}",
            Tables.of(site.partitions).get(partition, Settings()),
        )
    mode = own.get("PreemptMode", "cluster").lower()
    if mode == "off" and plugin(site) != "qos":
        return Rule(refusal=f"{what} has PreemptMode=OFF")
    if mode in ("cluster", "off"):
        mode = config.get("PreemptMode", site.preempt_mode).lower()
    grace = own.get("GraceTime", str(site.grace_time))
    return Rule(
        suspends="suspend" in mode,
        grace_time=int(grace) if grace.isdecimal() else amounts.seconds(grace) or 0,
        exempt_time=amounts.seconds((config | of_qos).get("PreemptExemptTime", "")) or 0,
    )
