"""Hypothesis strategies that draw faults, and the moments for them.

A schedule is a list of (fault, trigger) pairs. Each trigger starts to count once the fault before
it has fired, so a later fault can strike during the recovery from an earlier one.
"""

from collections.abc import Iterable, Sequence
from functools import partial

from hypothesis import strategies as st

from slurmfault import when
from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_count
from slurmfault._cluster.cluster import Cluster
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.schedule import Step, inject_in_turn
from slurmfault._timeline.trigger import Trigger
from slurmfault.faults import NodeLoss, Preempt

__all__ = ["file_ops", "inject", "interruptions", "schedules"]


def interruptions() -> st.SearchStrategy[Fault]:
    """The faults after which Slurm runs a job again. They shrink to `Preempt()`."""
    return st.sampled_from([Preempt(), NodeLoss()])


def file_ops(
    *globs: str, ops: Sequence[str] = ("open", "write", "close", "rename"), max_nth: int = 3
) -> st.SearchStrategy[Trigger]:
    """Triggers before one of the first `max_nth` operations of a kind on a matching file."""
    require_count("max_nth", max_nth)
    if not globs or not ops or isinstance(ops, str):
        raise UsageError(
            'file_ops needs a glob and a list of ops: file_ops("*.pkl", ops=["open"]).'
        )
    for op in ops:
        for glob in globs:
            when.file_op(op, glob)  # refuses a bad value now, and not in the middle of a search
    return st.builds(
        when.file_op, st.sampled_from(ops), st.sampled_from(globs), nth=st.integers(1, max_nth)
    )


def schedules(
    triggers: st.SearchStrategy[Trigger],
    *,
    faults: st.SearchStrategy[Fault] | None = None,
    max_size: int = 3,
) -> st.SearchStrategy[list[Step]]:
    """Schedules of one to `max_size` steps. `faults` defaults to `interruptions()`."""
    require_count("max_size", max_size)
    faults = interruptions() if faults is None else faults
    for name, strategy in (("triggers", triggers), ("faults", faults)):
        if not isinstance(strategy, st.SearchStrategy):
            raise UsageError(f"{name} must be a strategy, such as st.just({strategy!r}).")
    return st.lists(st.tuples(faults, triggers), min_size=1, max_size=max_size)


def inject(cluster: Cluster, schedule: Iterable[Step]) -> list[Injection]:
    """Arm a schedule. A drawn step may never come, so none is required: look at each `hits`."""
    return inject_in_turn(schedule, partial(cluster.inject, required=False))
