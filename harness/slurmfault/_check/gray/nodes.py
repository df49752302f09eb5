"""The trials `bad-node` and `slow-node`. The node stays so, and Slurm goes on preferring it."""

from dataclasses import dataclass

from slurmfault import faults
from slurmfault._check.aiming.baseline import Baseline, Plan, Untestable, mid_run
from slurmfault._check.aiming.moments import Place
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.watches import FILE_OPERATIONS

SLOWER = 4
_LEAST_COMPUTING = 0.5


@dataclass(frozen=True, repr=False)
class BadNode(Fault):
    """Unlike `LostMount` it spares the logs, without which no script would get to run and react."""

    def apply(self, context: FaultContext) -> None:
        # A close that fails would also take back what a real run had stored long before.
        ops = [op for op in FILE_OPERATIONS if op != "close"]
        context.apply(faults.FileError("EIO", op=ops, node=context.choose_node(None)))


def plan_slow_node(baseline: Baseline, place: Place | None) -> Plan:
    profile = baseline.profile
    start = profile.marks[0].seconds if profile.marks[1:] and profile.longest_step() else 0
    own = [s for s in baseline.run.spent if s.job == profile.job.number and s.seconds > start]
    computing, asleep = sum(s.computing for s in own), sum(s.asleep for s in own)
    if computing < max(_LEAST_COMPUTING, asleep / 2):
        raise Untestable("The job hardly computes, so a slow node would not hold it up.")
    remark = f"Its sums take {SLOWER} times as long there, which a real run's --time must allow."
    return mid_run(baseline, place, faults.SlowNode(SLOWER))._replace(remark=remark)
