"""Find the jobs that fit a site, but not the few of its nodes that are real.

Slurm counts the others, with State=FUTURE, when it accepts a job. It would keep such a job waiting
for ever. Our submit plugin refuses those that ask for too many nodes, and this finds the rest.
"""

import contextlib
import threading
from collections.abc import Callable
from typing import NamedTuple

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import SlurmfaultError, SubmissionRefused
from slurmfault._site.hostlist import expand
from slurmfault._slurm.control import Control

_POLL = 0.5
# Slurm schedules each second, so a job that an idle cluster has not started by then never starts.
_IDLE_SECONDS = 4
_WAITS_FOR_NODES = ("Resources", "Priority", "ReqNodeNotAvail", "Nodes required for job are DOWN")


class Waiting(NamedTuple):
    id: str
    nodes: str
    partitions: str
    required: str
    reason: str


def why_too_large(job: Waiting, real: dict[str, set[str]], *, is_idle: bool) -> str:
    """`real` has the real nodes of each partition. Empty if the job may yet start."""
    usable = max((real.get(name, set()) for name in job.partitions.split(",")), key=len)
    least = int(job.nodes.partition("-")[0]) if job.nodes[:1].isdigit() else 1
    if absent := [name for name in expand(job.required) if name not in usable]:
        return f"it asks for {absent[0]}, which is not one of them"
    if least > len(usable):
        return f"it needs {least}, and the partition {job.partitions} has {len(usable)}"
    return f"they are all idle, and Slurm still says: {job.reason}" if is_idle else ""


def watch(control: Control, closed: threading.Event, report: Callable[[Exception], None]) -> None:
    """Cancel and report each such job, until `closed` is set."""
    idle_since: dict[str, Deadline] = {}
    while not closed.wait(_POLL):
        with contextlib.suppress(SlurmfaultError):  # a fault has taken the controller away
            waiting = [] if control.is_away else _waiting(control)
            real, is_idle = _real_nodes(control) if waiting else ({}, False)
            idle_since = {
                job.id: idle_since.get(job.id) or Deadline(_IDLE_SECONDS)
                for job in waiting
                if is_idle
            }
            for job in waiting:
                has_waited = (
                    is_idle and idle_since[job.id].passed and "aintenance" not in job.reason
                )
                if why := why_too_large(job, real, is_idle=has_waited):
                    _cancel(job, why, control, report)


def _cancel(job: Waiting, why: str, control: Control, report: Callable[[Exception], None]) -> None:
    reason = f"Job {job.id} fits the site, but not its real nodes: {why}."
    report(
        SubmissionRefused(
            f"{reason} It was cancelled.\n  Ask for less, or make more nodes real: give "
            "Site.from_slurm a larger nodes=, or take State=FUTURE off a group."
        )
    )
    with contextlib.suppress(SlurmfaultError):  # the site's filter may forbid changes
        control.run("scontrol", "update", f"JobId={job.id}", f"Comment={reason}")
    control.run("scancel", job.id)


def _waiting(control: Control) -> list[Waiting]:
    options = ("--all", "--noheader", "--states=PENDING", "--format=%A|%D|%P|%n|%r")
    rows = (Waiting(*row.split("|", 4)) for row in control.run("squeue", *options).splitlines())
    return [job for job in rows if job.reason.startswith(_WAITS_FOR_NODES)]


def _real_nodes(control: Control) -> tuple[dict[str, set[str]], bool]:
    """Those of each partition, and whether all are idle."""
    real: dict[str, set[str]] = {}
    is_idle = True
    listing = control.run("sinfo", "--all", "--Node", "--noheader", "--format=%R %N %T")
    for partition, node, state in map(str.split, listing.splitlines()):
        if not state.startswith("future"):
            real.setdefault(partition, set()).add(node)
            is_idle &= state in ("idle", "planned")
    return real, is_idle
