"""Tell whether a job began again from the start after a fault."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurmfault._trials.run import JobRun, Run
from slurmfault._trials.trace import LOAD, PRINT, Event, by_family, checkpoints, family, saves_in


class RepeatedWork(NamedTuple):
    everything: bool
    evidence: str


class _AfterFault:
    """The struck job, and those that carry on its work, on either side of the fault."""

    def __init__(self, baseline: Run, run: Run, victim: JobRun, seconds: float) -> None:
        known = {job.work for job in baseline.jobs}
        self.clean_jobs = [job for job in baseline.jobs if job.work == victim.work]
        self.clean = [event for job in self.clean_jobs for event in baseline.events_of(job)]
        self.jobs = [j for j in run.jobs if j.work == victim.work or j.work not in known]
        self.events = [event for job in self.jobs for event in run.events_of(job)]
        self.before = [event for event in self.events if event.seconds <= seconds]
        self.after = [event for event in self.events if event.seconds > seconds]
        struck = max((e.attempt for e in self.before if e.job == victim.number), default=0)
        self._struck = victim, struck
        self.later_outputs = list(victim.outputs[struck + 1 :])
        self.later_outputs += [o for j in self.jobs if j.key > victim.key for o in j.outputs]
        self.later = [e for e in self.after if (e.job, e.attempt) != (victim.number, struck)]

    def rest_of_struck_attempt(self) -> str:
        victim, attempt = self._struck
        own = (
            e for e in self.before if (e.job, e.attempt, e.op) == (victim.number, attempt, PRINT)
        )
        return "\n".join(victim.outputs[attempt].split("\n")[sum(event.size for event in own) :])


def repeated_work(baseline: Run, run: Run, progress: str | None, *, kills: bool) -> RepeatedWork:
    """`kills` says whether the fault ends a process, with whatever output it had buffered."""
    victim = run.victim
    if not victim or not run.first_fault:
        return RepeatedWork(False, "")
    after = _AfterFault(baseline, run, victim, run.first_fault.seconds)
    return (
        (_by_progress(after, re.compile(progress), kills) if progress else None)
        or _by_saves(after)
        or _by_loads(after, kills)
    )


def _wording(line: str) -> frozenset[str]:
    return frozenset(re.findall(r"\b[A-Za-z]{2,}\b", line))


def steps_in(outputs: Iterable[str], pattern: re.Pattern[str]) -> list[tuple[object, str]]:
    """Each report of progress: its value, and its line."""
    lines = (line for output in outputs for line in output.splitlines())
    return [(m.groups() or m[0], line) for line in lines for m in pattern.finditer(line)]


def _by_progress(after: _AfterFault, pattern: re.Pattern[str], kills: bool) -> RepeatedWork | None:
    clean = steps_in((output for job in after.clean_jobs for output in job.outputs), pattern)
    wordings = {_wording(line) for _, line in clean}

    def steps(outputs: Iterable[str]) -> Counter[object]:
        # "epoch 3 is done already" matches the pattern too, but no clean run prints it.
        found = steps_in(outputs, pattern)
        return Counter(value for value, line in found if _wording(line) in wordings)

    work = Counter(value for value, _ in clean)
    total = steps(output for job in after.jobs for output in job.outputs)
    if not work or not total:
        return None
    repeated = [value for value in work if total[value] > work[value]]
    outputs = after.later_outputs
    if not outputs and (kills or repeated):
        outputs = [after.rest_of_struck_attempt()]
    # Buffered output dies with its process, so only what came after the fault is sure to be whole.
    if steps(outputs).keys() >= work.keys():
        return RepeatedWork(True, f"It did all {len(work)} steps after the fault.")
    if repeated:
        return RepeatedWork(False, f"It did {len(repeated)} of {len(work)} steps twice.")
    return RepeatedWork(False, f"None of its {len(work)} steps was reported twice.")


def _by_saves(after: _AfterFault) -> RepeatedWork | None:
    saves = saves_in(after.clean)
    series = checkpoints(saves) or max(by_family(saves).values(), key=len, default=[])
    if len(series) > 1:
        whole, name = len(series), series[0].family
        starts = [save.events[0] for save in saves_in(after.events) if save.family == name]
    elif stream := max(saves, key=lambda save: len(save.writes), default=None):
        # One file that stays open, and gets a record for each step.
        whole, name = len(stream.writes), family(stream.written)
        starts = [e for e in after.events if e.op == "write" and family(e.path) == name]
        if whole < 4 or stream.writes[-1].seconds - stream.writes[0].seconds < 0.2:
            return None
    else:
        return None
    since = set(map(id, after.later or after.after))
    count = sum(id(event) in since for event in starts)
    is_all = count >= whole and (bool(after.later) or len(starts) > whole + 1)
    text = f"After the fault it wrote {name.rpartition('/')[2]} {count} times"
    return RepeatedWork(is_all, f"{text}; a whole run takes {whole}.")


def _by_loads(after: _AfterFault, kills: bool) -> RepeatedWork:
    if not (kills or after.later_outputs):
        return RepeatedWork(False, "")
    later = after.later or after.after
    since = set(map(id, later))
    saved = _written([event for event in after.events if id(event) not in since])
    rewritten: set[str] = set()
    for event in later:
        if event.op == LOAD and event.path in saved - rewritten:
            return RepeatedWork(
                False, f"It read {event.path.rpartition('/')[2]}, which it had saved."
            )
        rewritten |= _written([event])
    if skipped := (_written(after.clean) & saved) - rewritten:
        return RepeatedWork(False, f"It did not write {min(skipped).rpartition('/')[2]} again.")
    return RepeatedWork(True, "After the fault it used nothing that it had saved.")


def _written(events: Sequence[Event]) -> set[str]:
    return {event.target or event.path for event in events if event.op in ("open", "rename")}
