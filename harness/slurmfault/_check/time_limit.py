"""The time-limit trial, which must not let a short test run finish where a real one could not."""

import re

from slurmfault import faults
from slurmfault._check.arming import TimeIsUp, TimeRunsLow, inject_at
from slurmfault._check.bench import Setting
from slurmfault._check.run import Run
from slurmfault._check.target import Plan, Target, Untestable, mid_run
from slurmfault._check.trace import PRINT, Event, saves_in
from slurmfault._script import sbatch

_SHORTEST_NOTICE = 5
_RUNS_ITSELF_AGAIN = re.compile(r"\bsbatch\b|\brequeue\b")
# slurmfault cannot hasten these: they count real seconds.
_OWN_TIMER = re.compile(r"\btimeout +(-\S+ +|[A-Z]\w+ +)*[\"$\d]|\bsignal\.alarm\(")


def plan(target: Target) -> Plan:
    for words in target.baseline.submitted:
        limits = [option.value for option in sbatch.parse(words)[0] if option.name == "time"]
        if limits and limits[-1].upper() in ("UNLIMITED", "INFINITE", "-1", "0"):
            raise Untestable(f"The job asks for --time={limits[-1]}, so it has no limit to reach.")
    # Time enough to finish a step, and then to save.
    notice = _SHORTEST_NOTICE + 2 * target.course.longest_step()
    if _RUNS_ITSELF_AGAIN.search(target.source):  # so it may be watching the clock
        return mid_run(target, TimeRunsLow(notice))
    return mid_run(target, faults.TimeLimit(time_to_act=notice))


def plan_in_haste(target: Target) -> Plan:
    """For a job that took no notice of the warning, and was done before the limit came."""
    late = target.course.late()
    if not late:
        return mid_run(target, faults.TimeLimit(time_to_act=0.1))
    aim, warn = plan(target)

    def arm_both(setting: Setting) -> None:
        warn(setting)
        inject_at(setting, TimeIsUp(), late)

    return Plan(f"the warning {aim}, the limit {late.description}", arm_both)


def has_own_timer(target: Target) -> bool:
    """Whether the job would stop and run itself again by a timer that the moved clock misses."""
    return bool(_OWN_TIMER.search(target.source) and _RUNS_ITSELF_AGAIN.search(target.source))


def was_outrun(run: Run, target: Target) -> bool:
    """Whether the attempt that was warned went on to do all its work."""
    if not (run.victim and run.strike):
        return False
    events = run.events_of(run.victim)
    warned = max((e.attempt for e in events if e.seconds <= run.strike.seconds), default=0)
    events = [event for event in events if event.attempt <= warned]
    if _lines(events) < _lines(target.course.marks):
        return False
    done = [save.family for save in saves_in(events)]
    if wanted := [save.family for save in target.course.saves]:
        return all(done.count(name) >= wanted.count(name) for name in set(wanted))
    return run.victim.state == "COMPLETED" and len(run.victim.outputs) == warned + 1


def _lines(events: list[Event]) -> int:
    return sum(event.size for event in events if event.op == PRINT)
