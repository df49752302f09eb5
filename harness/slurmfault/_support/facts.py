"""Advice about this very job: its limit, its use, and a value to try."""

import contextlib
import os
import pwd
from collections.abc import Iterator, Sequence
from dataclasses import replace

from slurmfault._base.amounts import as_size, as_time
from slurmfault._signatures.findings import Finding
from slurmfault._support.attempts import Attempt
from slurmfault._support.slurm import Slurm

_OF_A_NODE = ("node-failure", "bad-node", "lost-mount", "gpu-hardware-fault", "illegal-instruction")
_SHORTEST_HANG = 600


def added(found: Finding, own: Sequence[Attempt], logs: Sequence[str], slurm: Slurm) -> Finding:
    last, name = own[-1], found.signature
    facts: Iterator[str] = iter(())
    if name == "host-oom":
        facts = _of_memory(last, slurm)
    elif name == "time-limit" and last.state == "TIMEOUT":
        facts = _of_time(last, logs, slurm)
    elif name == "cancelled" and last.cancelled_by:
        facts = _of_a_cancellation(last)
    elif name in _OF_A_NODE:
        facts = _of_nodes(next((a for a in reversed(own) if a.state == "NODE_FAIL"), last), slurm)
    return replace(found, facts=tuple(facts) or found.facts)


def _of_memory(attempt: Attempt, slurm: Slurm) -> Iterator[str]:
    if not (limit := attempt.memory):
        return
    peak = max((step.most_memory or 0 for step in attempt.steps), default=0)
    use = f" Its largest task had {as_size(peak)} when Slurm last looked, and a peak can be higher."
    yield f"The job had {as_size(limit)} on each node." + use * bool(peak >> 20)
    most = slurm.largest_memory(attempt.partition)
    if most and limit >= most:
        yield f"No node of {attempt.partition} has more. Use more nodes, or another partition."
    else:
        whole_megabytes = min(2 * limit, most or 2 * limit) >> 20
        yield f"Try --mem={as_size(2 * limit) if 2.1 * limit < most else f'{whole_megabytes}M'}."


def _of_time(attempt: Attempt, logs: Sequence[str], slurm: Slurm) -> Iterator[str]:
    if not (limit := attempt.time_limit):
        return
    yield f"The job ran for {as_time(attempt.elapsed or limit)}, with a limit of {as_time(limit)}."
    written = [
        os.path.getmtime(log) for log in logs if os.path.exists(log) and os.path.getsize(log)
    ]
    # Slurm's own last line renews one log, so only a second one can show a silence.
    if len(written) > 1 and (silence := attempt.end - min(written)) > max(
        _SHORTEST_HANG, limit / 2
    ):
        yield f"One of its logs was silent for the last {as_time(silence)}. See whether it hung."
    most = slurm.longest_time(attempt.partition)
    if most and limit >= most:
        yield f"{attempt.partition} allows no more. Save checkpoints, and resume in another job."
    else:
        yield f"Try --time={as_time(min(2 * limit, most or 2 * limit))}."


def _of_a_cancellation(attempt: Attempt) -> Iterator[str]:
    who = f"user {attempt.cancelled_by}"
    with contextlib.suppress(KeyError, ValueError):
        who = pwd.getpwuid(int(attempt.cancelled_by)).pw_name
    if who == attempt.user:
        yield f"Its owner, {who}, cancelled it, by hand or through a tool."
    else:
        yield f"It was cancelled by {who}."


def _of_nodes(attempt: Attempt, slurm: Slurm) -> Iterator[str]:
    if not (nodes := attempt.failed_node or attempt.nodes):
        return
    trouble = slurm.node_trouble(nodes)
    yield from trouble[:5]
    is_one = not any(mark in nodes for mark in ",[")
    if not trouble:
        yield f"Submit with --exclude={nodes}." if is_one else f"It ran on {nodes}."
