"""The steps and the checkpoints of a run, and the patterns that pick single steps."""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurmfault._check.aiming.profile import main_job
from slurmfault._check.work.gauge import NUMBER, template_of
from slurmfault._trials.run import Run
from slurmfault._trials.trace import (
    PRINT,
    Event,
    by_family,
    is_named_like_a_checkpoint,
    is_named_like_a_log,
    saves_in,
)

_MOST_LINES, _FEWEST_STEPS = 200_000, 3


class _Line(NamedTuple):
    seconds: float
    text: str


class Steps(NamedTuple):
    """Lines that differ only in their numbers, of which one rises evenly."""

    numbers: Sequence[int]
    seconds: Sequence[float]
    """Since the job's start."""
    sample: str
    column: int
    label: str = ""
    """The words before that number, if no other kind of line has a number after them."""

    def pattern(self, *numbers: int) -> str:
        """For the lines of those steps. It has no space, so a report never breaks it."""
        words = NUMBER.split(self.sample.strip())
        wanted = "|".join(map(str, numbers))
        zeros = "0*" if re.match(r"0\d", NUMBER.findall(self.sample)[self.column]) else ""
        own = zeros + (f"({wanted})" if numbers[1:] else wanted)
        if self.label:
            return rf"\b{_escaped(self.label)}{own}\b"
        before, after = (
            r"\S+".join(map(_escaped, words[: self.column + 1])),
            words[self.column + 1 :],
        )
        if re.search("[A-Za-z]{2}", words[self.column]):
            return rf"^\s*{before}{own}\b"
        # Only its other columns tell a row of a table from any line that starts with a number.
        return rf"^\s*{before}{own}" + r"\S+".join(map(_escaped, after)) + r"\s*$"


class Course(NamedTuple):
    steps: Steps | None
    checkpoints: Sequence[float]
    """The seconds at which each was saved."""

    def step_after(self, seconds: float) -> int:
        """As an index of the steps."""
        assert self.steps
        return bisect.bisect(self.steps.seconds, seconds)


def course_of(run: Run) -> Course:
    events = run.events_of(main_job(run)) if run.jobs else []
    if not events:
        return Course(None, ())
    began, output = events[0].seconds, main_job(run).outputs[-1]
    logs = [_printed(events, output), *_own_logs(events)]
    found = [steps for lines in logs for steps in _steps_in(lines, began)]
    steps = max(found, key=lambda each: len(each.numbers), default=None)
    times = [seconds - began for seconds in _checkpoints(events)]
    if steps:  # the files of one step are one checkpoint
        times = list({bisect.bisect(steps.seconds, seconds): seconds for seconds in times}.values())
    return Course(steps, times)


def _escaped(text: str) -> str:
    return r"\s+".join(
        re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", part) for part in re.split(r"\s+", text)
    )


def _printed(events: Sequence[Event], output: str) -> list[_Line]:
    times = (e.seconds for e in events if e.op == PRINT for _ in range(e.size))
    return list(itertools.islice(map(_Line, times, output.split("\n")), _MOST_LINES))


def _own_logs(events: Sequence[Event]) -> list[list[_Line]]:
    logs, unended = defaultdict[str, list[_Line]](list), defaultdict[str, str](str)
    for event in events:
        if event.op == "write" and event.offset:
            *lines, unended[event.path] = (unended[event.path] + event.text).split("\n")
            logs[event.path] += [_Line(event.seconds, line) for line in lines]
    return [lines[:_MOST_LINES] for lines in logs.values()]


def _steps_in(lines: Sequence[_Line], began: float) -> list[Steps]:
    alike, found = defaultdict(list), []
    for line in lines:
        alike[template_of(line.text)].append(line)
    for group in alike.values():
        times = [line.seconds - began for line in group]
        # Lines that a buffer has held back do not tell when their steps were.
        if len(group) < _FEWEST_STEPS or len(set(times)) < len(times) / 2:
            continue
        columns = zip(*(NUMBER.findall(line.text) for line in group), strict=False)
        for column, texts in enumerate(columns):
            numbers = [int(text) for text in texts if text.isdecimal() and len(text) < 10]
            strides = {b - a for a, b in itertools.pairwise(numbers[1:])}
            is_a_time = re.search(r"^:$", NUMBER.split(group[0].text)[column])
            if (
                len(numbers) == len(texts)
                and len(strides) == 1
                and min(strides) > 0
                and not is_a_time
            ):
                label = _label(NUMBER.split(group[0].text)[column], alike)
                found.append(Steps(numbers, times, group[0].text, column, label))
                break
    return found


def _label(before: str, templates: Iterable[str]) -> str:
    found = re.search(r"\b[A-Za-z]{2,}\W*$", before)
    is_its_own = found and sum(template_of(f"{found[0]}0") in each for each in templates) == 1
    return found[0] if found and is_its_own else ""


def _checkpoints(events: Sequence[Event]) -> list[float]:
    """Of the kind of file that is most like one: made anew or synced, and not just added to."""
    made = {event.handle for event in events if event.empties}
    candidates = []
    for saves in by_family(saves_in(events, mapped=True)).values():
        synced = [e.seconds for save in saves for e in save.events if e.op == "fsync"]
        whole = [save.events[-1].seconds for save in saves if save.events[0].handle in made]
        times, is_named = max(whole, synced, key=len), is_named_like_a_checkpoint(saves[0])
        if (times[1:] or (times and is_named)) and not is_named_like_a_log(saves[0]):
            candidates.append((not is_named, len(times), times))
    return min(candidates)[2] if candidates else []
