"""Faults that follow one another."""

import dataclasses
from collections.abc import Callable, Iterable

from slurmfault._base.errors import UsageError
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.trigger import Trigger, TriggerOn

Step = tuple[Fault, Trigger]


def checked(schedule: Iterable[Step]) -> list[Step]:
    steps = list(schedule)
    for step in steps:
        is_pair = isinstance(step, tuple | list) and len(step) == 2
        if not (is_pair and isinstance(step[0], Fault) and isinstance(step[1], TriggerOn)):
            raise UsageError(f"A schedule is a list of (fault, trigger) pairs, but has {step!r}.")
    return steps


def describe(schedule: Iterable[Step]) -> str:
    return ", then ".join(f"{fault!r} at {trigger!r}" for fault, trigger in schedule)


def inject_in_turn(
    schedule: Iterable[Step], inject: Callable[[Fault, Trigger], Injection]
) -> list[Injection]:
    """Arm every step. Each trigger starts to count once the fault before it has fired."""
    injections: list[Injection] = []
    for fault, trigger in checked(schedule):
        earlier = injections[-1] if injections else None
        injections.append(inject(fault, dataclasses.replace(trigger, follows=earlier)))
    return injections
