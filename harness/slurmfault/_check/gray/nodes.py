"""The trials `bad-node` and `slow-node`. The node stays so, and Slurm goes on preferring it."""

import re
from dataclasses import dataclass, replace
from functools import partial

from slurmfault import faults
from slurmfault._check.aiming.baseline import Baseline, Plan, Untestable, mid_run
from slurmfault._check.aiming.moments import Place
from slurmfault._check.judge import Facts
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.watches import FILE_OPERATIONS
from slurmfault._trials.run import Run

_AVOIDS_NODES = re.compile(r"elsewhere|(?i:exclude|ExcNodeList)|sbatch.* -x")
SLOWER = 4
_LEAST_COMPUTING = 0.5


@dataclass(frozen=True, repr=False)
class BadNode(Fault):
    """Unlike `LostMount` it spares the logs, without which no script would get to run and react."""

    def apply(self, context: FaultContext) -> None:
        # A close that fails would also take back what a real run had stored long before.
        ops = [op for op in FILE_OPERATIONS if op != "close"]
        context.apply(faults.FileError("EIO", op=ops, node=context.choose_node(None)))


def plan_bad_node(baseline: Baseline, place: Place | None) -> Plan:
    return mid_run(baseline, place, BadNode())._replace(review=partial(doubt_luck, baseline))


def doubt_luck(baseline: Baseline, run: Run, facts: Facts) -> Facts:
    """Slurm passes over a node, or a GPU, for as long as another of the run's jobs has it."""
    if facts.doubt or not run.own_jobs[1:] or _AVOIDS_NODES.search(baseline.source):
        return facts
    return replace(facts, doubt="Nothing in it avoids the bad node, so it got away by luck.")


def plan_slow_node(baseline: Baseline, place: Place | None) -> Plan:
    profile = baseline.profile
    start = profile.marks[0].seconds if profile.marks[1:] and profile.longest_step() else 0
    own = [s for s in baseline.run.spent if s.job == profile.job.number and s.seconds > start]
    computing, asleep = sum(s.computing for s in own), sum(s.asleep for s in own)
    if computing < max(_LEAST_COMPUTING, asleep / 2):
        raise Untestable("The job hardly computes, so a slow node would not hold it up.")
    remark = f"Its sums take {SLOWER} times as long there, which a real run's --time must allow."
    return mid_run(baseline, place, faults.SlowNode(SLOWER))._replace(remark=remark)
