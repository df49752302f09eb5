"""Tell whether a job kept its work after a fault. docs/check.md states these rules."""

import itertools
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from slurmfault._trials.run import JobRun, Run
from slurmfault._trials.trace import (
    LOAD,
    PRINT,
    Event,
    Save,
    by_family,
    checkpoints,
    family,
    flushes_in,
    overwrites,
    saves_in,
)

_FEWEST_STEP_LINES = 4


class Work(NamedTuple):
    is_kept: bool | None
    """None where the evidence cannot tell."""
    evidence: str


class _AfterFault:
    """The struck job, and those that carry on its work, on either side of the fault."""

    def __init__(self, baseline: Run, run: Run, victim: JobRun, seconds: float) -> None:
        known = {job.work for job in baseline.jobs}
        self.clean_jobs = [job for job in baseline.jobs if job.work == victim.work]
        self.clean = [event for job in self.clean_jobs for event in baseline.events_of(job)]
        self.clean_outputs = [output for job in self.clean_jobs for output in job.outputs]
        self.jobs = [j for j in run.jobs if j.work == victim.work or j.work not in known]
        self.outputs = [output for job in self.jobs for output in job.outputs]
        self.events = [event for job in self.jobs for event in run.events_of(job)]
        self.seconds = seconds
        before = [e for e in self.events if e.seconds <= seconds and e.job == victim.number]
        struck = max((event.attempt for event in before), default=0)
        later = list(victim.outputs[struck + 1 :])
        later += [o for j in self.jobs if j.key > victim.key for o in j.outputs]
        self.ran_again = bool(later)
        printed = sum(e.size for e in before if (e.attempt, e.op) == (struck, PRINT))
        # Buffered output dies with its process, so only what came after the fault is surely whole.
        self.later_outputs = later or ["\n".join(victim.outputs[struck].split("\n")[printed:])]
        self.earlier: list[Event] = []
        self.later: list[Event] = []
        for event in self.events:
            is_dying = self.ran_again and (event.job, event.attempt) == (victim.number, struck)
            (self.earlier if is_dying or event.seconds <= seconds else self.later).append(event)

    @cached_property
    def step_lines(self) -> list[str]:
        """The clean run's lines that most look like reports of progress."""
        times = [e.seconds for e in self.clean if e.op == PRINT for _ in range(e.size)]
        lines = "".join(self.clean_outputs).split("\n")
        groups: dict[frozenset[str], list[str]] = defaultdict(list)
        late = set()
        for seconds, line in zip(times, lines, strict=False):
            if re.search(r"\d", line):
                groups[_wording(line)].append(line)
                if self.clean[-1].seconds - seconds <= self.length / 2:
                    late.add(_wording(line))
        most = max((group for key, group in groups.items() if key in late), key=len, default=[])
        return most if len(most) >= _FEWEST_STEP_LINES else []

    def like_steps(self, outputs: Iterable[str]) -> list[str]:
        wordings = set(map(_wording, self.step_lines[:1]))
        lines = (line for output in outputs for line in output.split("\n"))
        return [line for line in lines if re.search(r"\d", line) and _wording(line) in wordings]

    @property
    def length(self) -> float:
        return self.clean[-1].seconds - self.clean[0].seconds if self.clean else 0

    def undecided(self, seen: str) -> Work:
        if not self.step_lines:
            return Work(None, f"{seen} Print a line for each step, and match it with --progress.")
        start = re.match(r"(\D*)\d", self.step_lines[0])
        assert start
        pattern = re.sub(r"(\\\s)+", r"\\s+", re.escape(start[1].lstrip())) or r"^\s*"
        option = shlex.quote(pattern + r"(\d+)")
        return Work(None, f"{seen} To settle it, add --progress={option}")


class _Series(NamedTuple):
    """The saves of one kind that a clean run keeps making until its end."""

    name: str
    whole: int
    before: int
    after: int
    is_in_place: bool = False
    """Whether they are flushes that overwrite parts of one open file."""

    @property
    def is_shorter(self) -> bool:
        """By more than chance: a job that saves by the clock saves less often on a fast node."""
        return self.after <= self.whole - max(1, self.before // 2)

    def __str__(self) -> str:
        return (
            f"After the fault it saved {_name(self.name)} {self.after} times; "
            f"a whole run takes {self.whole}."
        )


def kept_work(baseline: Run, run: Run, progress: str | None, *, kills: bool) -> Work:
    """`kills` says whether the fault ends a process, with whatever output it had buffered."""
    victim = run.victim
    if not victim or not run.first_fault:
        return Work(True, "")
    after = _AfterFault(baseline, run, victim, run.first_fault.seconds)
    if progress and (work := _by_progress(after, re.compile(progress), kills)):
        return work
    return _by_files(after) if kills or after.ran_again else _uninterrupted(after)


def _wording(line: str) -> frozenset[str]:
    return frozenset(re.findall(r"\b[A-Za-z]{2,}\b", line))


def steps_in(outputs: Iterable[str], pattern: re.Pattern[str]) -> list[tuple[object, str]]:
    """Each report of progress: its value, and its line."""
    lines = (line for output in outputs for line in output.splitlines())
    return [(m.groups() or m[0], line) for line in lines for m in pattern.finditer(line)]


def _by_progress(after: _AfterFault, pattern: re.Pattern[str], kills: bool) -> Work | None:
    clean = steps_in(after.clean_outputs, pattern)
    wordings = {_wording(line) for _, line in clean}

    def steps(outputs: Iterable[str]) -> Counter[object]:
        # "epoch 3 is done already" matches the pattern too, but no clean run prints it.
        found = steps_in(outputs, pattern)
        return Counter(value for value, line in found if _wording(line) in wordings)

    work, total, later = (
        steps(after.clean_outputs),
        steps(after.outputs),
        steps(after.later_outputs),
    )
    if len(clean) < 2 or not total:
        return None
    repeated = [value for value in work if total[value] > work[value]]
    was_interrupted = kills or after.ran_again or repeated
    # Lines of several ranks can run into each other, so a few may be missing.
    if was_interrupted and later.keys() >= work.keys() and later.total() > 0.8 * len(clean):
        return Work(False, f"It did all {len(work)} steps after the fault.")
    if was_interrupted and not later.keys() <= work.keys():
        return _by_step_numbers(list(work), list(later))
    if not later and not total.keys() >= work.keys():
        return None
    if repeated:
        return Work(True, f"It did {len(repeated)} of {len(work)} steps twice.")
    return Work(True, f"None of its {len(work)} steps was reported twice.")


def _by_step_numbers(clean: Sequence[object], later: Sequence[object]) -> Work | None:
    """For a job that reports by the clock, and so names other steps in each run."""
    texts = [re.findall(r"\d+(?:\.\d+)?", str(value)) for value in (later[0], *clean)]
    if not all(len(found) == 1 for found in texts):
        return None
    first, *numbers = (float(found[0]) for found in texts)
    if len(numbers) < _FEWEST_STEP_LINES or numbers != sorted(numbers):
        return None
    # A loss or an accuracy does not start near zero.
    if first > max(numbers[2], numbers[-1] / 4) and numbers[0] < numbers[-1] / 3:
        return Work(True, f"It went on from step {first:g} of {numbers[-1]:g}.")
    return None


def _uninterrupted(after: _AfterFault) -> Work:
    """The fault ended no process, but the script may have started its program again."""
    clean, lines = after.step_lines, after.like_steps(after.outputs)
    if clean and len(lines) > len(clean) <= len(after.like_steps(after.later_outputs)):
        return after.undecided(f"After the fault it printed all its lines like {clean[0]!r} again.")
    series = _series(after)
    if series and not lines and series.whole <= series.after > series.whole + 1 - series.before:
        return after.undecided(f"{series} It may have begun again, or only tried a save again.")
    return Work(True, "It carried on.")


def _by_files(after: _AfterFault) -> Work:
    clean, lines = after.step_lines, after.like_steps(after.later_outputs)
    prints_all = bool(clean) and len(lines) >= len(clean)
    prints_the_rest = bool(lines) and set(lines) <= set(clean) - {clean[0]}
    series, loaded = _series(after), _loaded(after)
    skipped = (_written(after.clean) & _written(after.earlier)) - _written(after.later)
    lasting = {save.family for save in _lasting(after)} | ({series.name} if series else set())
    on_signal = _written([event for event in after.earlier if event.seconds > after.seconds])
    state = [path for path in loaded if family(path) in lasting or path in on_signal]
    state += sorted(path for path in skipped if family(path) in lasting)
    used = [*state, *loaded, *sorted(skipped)]
    seen = "After the fault it used nothing that it had saved."
    if used and used[0] in loaded:
        seen = f"It read {_name(used[0])}, which it had saved."
    elif used:
        seen = f"It did not write {_name(used[0])} again."

    if prints_the_rest and (used or (series and series.is_shorter)):
        return Work(True, f"{seen if used else series} Its output went on from {lines[0]!r}.")
    # Opening a checkpoint may only be a test of whether it exists.
    if series and state and (redone := _redone(after)):
        again = f"put {_name(redone)} aside, and wrote as much to a new one as a whole run does"
        return after.undecided(f"After the fault it {again}. It may have begun again.")
    if series and series.is_shorter and not prints_all:
        if state or (series.is_in_place and _keeps_parts(after, series.name)):
            return Work(True, f"{seen} {series}" if state else str(series))
        return after.undecided(f"{series} But it was not seen to read what it had saved.")
    if series and (state or (series.is_in_place and not prints_all)):
        return after.undecided(f"{series} It may save by the clock, or have begun again.")
    if series and not series.is_shorter:
        return Work(False, f"{series} It never read what it had saved there.")
    if not used and not prints_the_rest:
        return Work(False, seen)
    if not prints_all and (on_signal & set(loaded) or _has_stages(after, skipped)):
        return Work(True, seen)
    return after.undecided(f"{seen} That does not show that it went on from where it was.")


def _lasting(after: _AfterFault) -> list[Save]:
    """The clean run's repeated saves that go on to its end, as those of a cache do not."""
    saves: list[Save] = []
    for series in by_family(saves_in(after.clean)).values():
        times = [save.events[-1].seconds for save in series]
        interval = max((b - a for a, b in itertools.pairwise(times)), default=0)
        rest = after.clean[-1].seconds - times[-1]
        if len(series) > 1 and rest <= max(2 * interval, after.length / 5):
            saves += series
    return saves


def _series(after: _AfterFault) -> _Series | None:
    earlier = saves_in(after.earlier)
    begun = Counter(save.family for save in earlier)
    if series := checkpoints([save for save in _lasting(after) if begun[save.family]]):
        name = series[0].family
        later = sum(save.family == name for save in saves_in(after.later))
        return _Series(name, len(series), begun[name], later)
    flushed = [save for save in saves_in(after.clean) if begun[save.family]]
    flushed = [save for save in flushed if len(flushes_in(save, after.length)) > 1]
    if not (save := max(flushed, key=overwrites, default=None)):
        return None
    # A pause may be missed on a busy machine, so the flushes are counted by their writes.
    whole = len(flushes_in(save, after.length))
    before, since = (
        round(whole * len(_writes(events, save.written)) / len(save.writes))
        for events in (after.earlier, after.later)
    )
    return _Series(save.family, whole, before, since, overwrites(save))


def _writes(events: Iterable[Event], path: str) -> list[Event]:
    return [e for e in events if e.op == "write" and family(e.path) == family(path)]


def _keeps_parts(after: _AfterFault, path: str) -> bool:
    """Whether parts of the file that were written before the fault were not written again."""
    earlier, later = (
        {write.offset for write in _writes(events, path)} for events in (after.earlier, after.later)
    )
    return len(earlier - later) > len(earlier) / 4


def _has_stages(after: _AfterFault, skipped: set[str]) -> bool:
    """Whether finished stages were skipped, in a job whose time is not mostly in one stage."""
    saves = saves_in(after.clean)
    kept = [save.events[-1].seconds for save in saves if save.path in skipped]
    if not kept:
        return False
    start, end = after.clean[0].seconds, after.clean[-1].seconds
    times = sorted([start, *(save.events[-1].seconds for save in saves), end])
    longest = max(b - a for a, b in itertools.pairwise(times))
    return longest < 0.45 * after.length and max(kept) - start > after.length / 5


def _redone(after: _AfterFault) -> str | None:
    """A file that a clean run keeps open, and that was backed up and written in full again."""
    put_aside = {e.path for e in after.later if e.op == "rename"} & _written(after.earlier)
    whole = {
        save.path: save.size
        for save in saves_in(after.clean)
        if save.path in put_aside
        and save.events[-1].seconds - save.events[0].seconds > after.length / 5
    }
    again = (s.path for s in saves_in(after.later) if s.path in whole and s.size >= whole[s.path])
    return next(again, None)


def _loaded(after: _AfterFault) -> list[str]:
    """The files from before the fault that were read after it, before new ones were written."""
    unchanged, loaded = _written(after.earlier), []
    # GROMACS reads its last checkpoint only to keep a copy, once it has written the next.
    replacing = {id(save.writes[0]): save.path for save in saves_in(after.later)}
    for event in after.later:
        unchanged.discard(replacing.get(id(event), ""))
        if event.op == LOAD and event.path in unchanged:
            loaded.append(event.path)
        elif event.op == "rename" and event.path in unchanged:  # put aside, as a backup is
            unchanged.add(event.target)
        elif event.op in ("write", "rename"):
            unchanged.discard(event.target or event.path)
    return loaded


def _written(events: Sequence[Event]) -> set[str]:
    """By their last names, so also the files of a folder that was renamed into place."""
    named = {event.target or event.path for event in events if event.op in ("open", "rename")}
    return named | {save.path for save in saves_in(events)}


def _name(path: str) -> str:
    return path.rpartition("/")[2]
