"""Faults that follow one another."""

import dataclasses
from collections.abc import Callable, Iterable

from slurmfault._base.errors import UsageError
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.trigger import Counter, Trigger

Step = tuple[Fault, Trigger]


def checked(schedule: Iterable[Step]) -> list[Step]:
    steps = list(schedule)
    for step in steps:
        is_pair = isinstance(step, tuple | list) and len(step) == 2
        if not (is_pair and isinstance(step[0], Fault) and isinstance(step[1], Trigger)):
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
        injections.append(inject(fault, _after(injections[-1], trigger) if injections else trigger))
    return injections


def _after(earlier: Injection, trigger: Trigger) -> Trigger:
    def new_counter() -> Counter:
        count = trigger._new_counter()
        return lambda call: earlier._fired and count(call)

    return dataclasses.replace(trigger, _new_counter=new_counter)
