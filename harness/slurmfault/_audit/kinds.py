"""The faults of an audit. Each is a script that starts the client, and ends once it has healed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from slurmfault import faults
from slurmfault._audit import client_faults, gray_faults
from slurmfault._audit.baseline import Baseline
from slurmfault._audit.history import POLLS
from slurmfault._audit.job_faults import NearTimeLimit, strike
from slurmfault._audit.supervisor import Supervisor
from slurmfault._site.site import Site
from slurmfault._trials.out_of_memory import OutOfMemory


def _needs_sbatch(baseline: Baseline, site: Site) -> str:
    return "" if baseline.commands["sbatch"] else "The client does not call sbatch."


def _needs_to_wait(baseline: Baseline, site: Site) -> str:
    return "The client does not wait for its jobs." if baseline.is_detached else ""


def _needs_accounting(baseline: Baseline, site: Site) -> str:
    return "" if site.accounting else "The site has no accounting to begin with."


def _needs_sacct(baseline: Baseline, site: Site) -> str:
    unused = "" if "sacct" in baseline.polls else "The client does not ask sacct about its jobs."
    return _needs_accounting(baseline, site) or unused


def _needs_squeue(baseline: Baseline, site: Site) -> str:
    if baseline.has_workers:
        return "The client's jobs are workers, which do not end before it does."
    is_used = baseline.polls.intersection(POLLS["slurmctld"])
    return "" if is_used else "The client does not ask squeue or scontrol about its jobs."


def _needs_cache(baseline: Baseline, site: Site) -> str:
    coherent = "" if site.attribute_cache else "The site's filesystem has attribute_cache=0."
    return coherent or _needs_to_wait(baseline, site)


def _needs_a_second_node(baseline: Baseline, site: Site) -> str:
    if not baseline.node:
        return "None of the client's jobs started in a clean run."
    return "" if site.nodes > 1 else "The site has no second node to get away to."


def _needs_a_connection(baseline: Baseline, site: Site) -> str:
    if not (site.ssh or site.rest):
        return "The site has neither SSH nor REST. Set ssh or rest in [tool.slurmfault]."
    return _needs_to_wait(baseline, site)


@dataclass(frozen=True)
class Kind:
    summary: str
    script: Callable[[Supervisor], None]
    obstacle: Callable[[Baseline, Site], str] = lambda baseline, site: ""
    """Says why the fault cannot touch this client, if so."""
    site: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, str | int] = field(default_factory=dict)
    is_default: bool = True


_preempt = partial(strike, fault=faults.Preempt())

KINDS = {
    "sbatch-timeout": Kind(
        "sbatch reports a timeout, yet the job exists", client_faults.sbatch_timeout, _needs_sbatch
    ),
    "controller-outage": Kind(
        "slurmctld is down for several polls",
        partial(client_faults.outage, "slurmctld"),
        _needs_to_wait,
    ),
    "accounting-outage": Kind(
        "slurmdbd is down for several polls",
        partial(client_faults.outage, "slurmdbd"),
        _needs_sacct,
    ),
    "no-accounting": Kind(
        "the site has no slurmdbd",
        client_faults.no_accounting,
        _needs_accounting,
        site={"accounting": False},
    ),
    "banner": Kind(
        "a notice with numbers comes before sbatch's output", client_faults.banner, _needs_sbatch
    ),
    "preempt": Kind(
        "a job is preempted, and Slurm requeues it", _preempt, site={"preempt_mode": "requeue"}
    ),
    "preempt-cancel": Kind(
        "a job is preempted, and Slurm cancels it", _preempt, site={"preempt_mode": "cancel"}
    ),
    "node-loss": Kind(
        "a job's node loses power", partial(strike, fault=faults.NodeLoss(), is_final=False)
    ),
    "time-limit": Kind("a job reaches its time limit", partial(strike, fault=NearTimeLimit())),
    "oom": Kind(
        "the kernel kills a job for lack of memory", partial(strike, fault=OutOfMemory(lasts=True))
    ),
    "job-purged": Kind(
        "a job ends and leaves squeue between two polls",
        client_faults.job_purged,
        _needs_squeue,
        config={"MinJobAge": 2},
    ),
    "late-output": Kind(
        "a job's files reach the login host late", client_faults.late_output, _needs_cache
    ),
    "neighbours": Kind("the user has unrelated jobs, in every odd state", client_faults.neighbours),
    "interrupt": Kind(
        "the client gets SIGINT while a job runs", client_faults.interrupt, _needs_to_wait
    ),
    "bad-node": Kind(
        "one node fails every job, and Slurm prefers it",
        gray_faults.bad_node,
        _needs_a_second_node,
        is_default=False,
    ),
    "hang": Kind("a job stops without a sign", gray_faults.hang, is_default=False),
    "connection-loss": Kind(
        "connections to sshd and slurmrestd are reset for several polls",
        gray_faults.connection_loss,
        _needs_a_connection,
        is_default=False,
    ),
}
