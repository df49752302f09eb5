"""The time-limit trial, which must not let a short test run finish where a real one could not."""

import math
import re

from slurmfault import faults
from slurmfault._check.aiming.baseline import Baseline, Plan, Untestable, mid_run
from slurmfault._check.aiming.moments import Place
from slurmfault._check.aiming.trial_faults import AtMoment, RelayedWarning, TimeIsUp, TimeRunsLow
from slurmfault._check.context import TrialContext
from slurmfault._check.fixing import requeueing
from slurmfault._timeline.fault import Fault
from slurmfault._trials.run import Run
from slurmfault._trials.trace import PRINT, Event, saves_in

_SHORTEST_NOTICE = 5
_RUNS_ITSELF_AGAIN = re.compile(r"\bsbatch\b|\brequeue\b")
# slurmfault cannot hasten these: they count real seconds.
_OWN_TIMER = re.compile(
    r"\btimeout +(-\S+ +|[A-Z]\w+ +)*[\"$\d]|\b(alarm|setitimer|threading\.Timer)\(|\bmax_time\b"
    r"|\bsleep +[^\n;&]+(;|&&) *kill\b"
)
_MONOTONIC = (
    r"\b(monotonic|perf_counter|process_time)(_ns)?\b|steady_clock|CLOCK_MONOTONIC|/proc/uptime"
    r"|(?<!\.)\btime_ns\(|nanoTime|Instant::now|MPI.Wtime|omp_get_wtime"
)


def plan(baseline: Baseline, place: Place | None) -> Plan:
    if limit := unlimited(baseline):
        raise Untestable(f"The job asks for --time={limit}, so it has no limit to reach.")
    return mid_run(baseline, place, fault_for(baseline))


def unlimited(baseline: Baseline) -> str:
    """The value of --time with which the job asks for no limit, if it does."""
    limits = baseline.run.values_of("time")
    return next((v for v in limits if v.upper() in ("UNLIMITED", "INFINITE", "-1", "0")), "")


def _notice(baseline: Baseline) -> float:
    """Time enough to finish a step, and then to save."""
    return _SHORTEST_NOTICE + 2 * baseline.profile.longest_step()


def public_fault(baseline: Baseline) -> Fault | None:
    """One that a test can name. None for a job that watches the clock, and asks for no warning."""
    if baseline.run.values_of("signal") or not isinstance(fault_for(baseline), TimeRunsLow):
        return faults.TimeLimit(time_to_act=math.ceil(_notice(baseline)))
    return None


def fault_for(baseline: Baseline, more_seconds: float = 0) -> Fault:
    notice = _notice(baseline) + more_seconds
    if re.search(rf"\b{requeueing.ENTRY}\b", baseline.source):
        return RelayedWarning(notice)
    if _RUNS_ITSELF_AGAIN.search(baseline.source):  # so it may be watching the clock
        return TimeRunsLow(notice)
    return faults.TimeLimit(time_to_act=notice)


def plan_early_limit(baseline: Baseline, place: Place | None) -> Plan:
    """For a job that took no notice of the warning, and was done before the limit came."""
    last = baseline.profile.last()
    if not last or (place and place != last.place):
        return mid_run(baseline, place, faults.TimeLimit(time_to_act=0.1))
    warning = plan(baseline, None)

    def arm_both(trial: TrialContext) -> None:
        warning.arm(trial)
        AtMoment(TimeIsUp(), last)(trial)

    return Plan(f"the warning {warning.aim}, the limit {last.description}", arm_both, last.place)


def has_own_timer(baseline: Baseline) -> bool:
    """Whether the job would stop and run itself again by a timer that the moved clock misses."""
    source = baseline.source
    has_timer = _OWN_TIMER.search(source) or _tests_a_monotonic_clock(source)
    return bool(has_timer and _RUNS_ITSELF_AGAIN.search(source))


def _tests_a_monotonic_clock(source: str) -> bool:
    """Many programs read one only to print how long they took."""
    readings = re.compile(_MONOTONIC)
    lines = [line for line in source.splitlines() if len(line) < 500]
    for _ in range(2):  # as from `began` to `elapsed`
        assigned = (re.match(r"[\w\s.]*?(\w+)\s*=(?!=)", s) for s in filter(readings.search, lines))
        names = {rf"\b{found[1]}\b" for found in assigned if found}
        readings = re.compile("|".join([readings.pattern, *names]))
    comparison = re.compile(r"\b(if|while|until|return)\b.*([^-<>][<>][^<>]| -[gl][te] )")
    return any(comparison.search(line) and readings.search(line) for line in lines)


def was_outrun(run: Run, baseline: Baseline) -> bool:
    """Whether the attempt that was warned went on to do all its work."""
    if not (run.target_job and run.first_fault):
        return False
    events = run.events_of(run.target_job)
    warned = max((e.attempt for e in events if e.seconds <= run.first_fault.seconds), default=0)
    events = [event for event in events if event.attempt <= warned]
    if _lines(events) < _lines(baseline.profile.marks):
        return False
    done = [save.family for save in saves_in(events)]
    if wanted := [save.family for save in baseline.profile.saves]:
        return all(done.count(name) >= wanted.count(name) for name in set(wanted))
    return run.target_job.state == "COMPLETED" and len(run.target_job.outputs) == warned + 1


def _lines(events: list[Event]) -> int:
    return sum(event.size for event in events if event.op == PRINT)
