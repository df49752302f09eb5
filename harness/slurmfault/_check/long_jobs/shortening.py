"""Find the `--until` for a job that is too long, and bring its checkpoints before that line."""

import math
import re
import shlex
from collections.abc import Callable, Mapping
from typing import NamedTuple

from slurmfault._check.long_jobs.clock import Jumps
from slurmfault._check.long_jobs.course import Course, course_of
from slurmfault._trials.run import Run

_CHECKPOINTS, _FEWEST_STEPS = 4, 10
_SHORTEST_SECONDS, _WITHOUT_CHECKPOINTS = 3, 20
# A job that saves every hour or sooner, and one that saves a few times a day.
_MINUTES = (61, 361)
_NO_LINE = "(?!)"
_SAVING = r"(?:check_?point|ckpt|chkpt|cpt|sav(?:e|ing)|restart|snapshot)"
_PERIOD = r"(?:every|interval|freq|period|steps|sec|min|hour|time)"
_SETTINGS = re.compile(
    rf"[\w-]*(?:{_SAVING}[\w-]*{_PERIOD}|{_PERIOD}[\w-]*{_SAVING}|every_n_\w*|time_interval)[\w-]*"
    r"[\"']?[\s:=,]+(?:default=|timedelta\(\w*=?|\$\{\w+:-)?\d[\d_.*e ]*"
    r"|^\s*restart\s+\d+|-cpt\s+[\d.]+|CheckpointReporter\([^)]*\d",
    re.IGNORECASE,
)

#: Runs the job without a fault, for at most that long, up to a line, and with jumps of the clock.
Probe = Callable[[float, str, Jumps | None], Run]


class Hastened(NamedTuple):
    jumps: Jumps
    run: Run


def proposal(run: Run, timeout: float, probe: Probe, texts: Mapping[str, str]) -> str:
    """What to do about a clean run that passed its time-out."""
    course = course_of(run)
    if not course.steps:  # its lines may wait in a buffer
        later = course.checkpoints[_CHECKPOINTS:]
        seconds = min(timeout, max(2 * later[0], 10) if later else 3 * _WITHOUT_CHECKPOINTS)
        course = course_of(probe(seconds, _NO_LINE, None))
    if not (steps := course.steps):
        return (
            "It prints no line for each step, which --until could end it at. Let it print one, "
            "shorten it (--env), or allow it longer (--timeout)."
        )
    step, seconds = _covering_step(course)
    options = f"--until={shlex.quote(steps.pattern(step))}"
    if 2 * seconds > timeout:
        options += f" --timeout={math.ceil(seconds / 30) * 60}"
    progress = f"It makes progress, and had come to step {steps.numbers[-1]}."
    if course.checkpoints:
        return (
            f"{progress} To check its first checkpoints, in runs of {seconds:.0f} s, add {options}"
        )
    early = Course(steps._replace(numbers=[n for n in steps.numbers if n <= step]), ())
    if hastened(early, lambda jumps: probe(timeout, steps.pattern(step), jumps)):
        return f"{progress} It saves by its clock, which check can move. For that, add {options}"
    return f"{progress} {no_checkpoint(texts)} To check it as it is, add {options}"


def hastened(course: Course, run_with: Callable[[Jumps], Run]) -> Hastened | None:
    """For a run without checkpoints: the jumps of the clock that bring some, if any do."""
    if not (steps := course.steps):
        return None
    places = (len(steps.numbers) * n // (_CHECKPOINTS + 1) for n in range(1, _CHECKPOINTS + 1))
    numbers = sorted({steps.numbers[max(0, place - 1)] for place in places})
    for minutes in _MINUTES:
        jumps = Jumps(steps.pattern(*numbers), minutes, len(numbers))
        run = run_with(jumps)
        if run.stop and len(course_of(run).checkpoints) >= max(2, len(numbers) - 1):
            return Hastened(jumps, run)
    return None


def no_checkpoint(texts: Mapping[str, str]) -> str:
    """`texts` are the job's scripts and input files, by name."""
    found = [
        f"`{setting[0].strip()}` ({name}, line {number})"
        for name, text in texts.items()
        for number, line in enumerate(text.splitlines(), 1)
        if len(line) < 500 and not line.lstrip().startswith("#")
        if (setting := _SETTINGS.search(line))
    ]
    named = " or ".join(found[:3]) or "the number of steps or minutes between its checkpoints"
    return (
        "It saved no regular checkpoint in that time, and moving the clock brought none. "
        f"For the check, lower {named}."
    )


def _covering_step(course: Course) -> tuple[int, float]:
    """A step that follows a few checkpoints, and when it comes. It may lie beyond the run."""
    steps, saved = course.steps, course.checkpoints
    assert steps
    if not saved:
        wanted = min(_WITHOUT_CHECKPOINTS, steps.seconds[-1] / 3)
    elif saved[_CHECKPOINTS - 1 :]:
        wanted = saved[_CHECKPOINTS - 1]
    else:
        period = saved[-1] - (saved[-2] if saved[1:] else steps.seconds[0])
        wanted = saved[-1] + max(period, 0) * (_CHECKPOINTS - len(saved))
    pace = (steps.seconds[-1] - steps.seconds[0]) / (len(steps.seconds) - 1)
    index = course.step_after(max(wanted, steps.seconds[0] + _SHORTEST_SECONDS))
    beyond = max(0, math.ceil((wanted - steps.seconds[-1]) / pace))
    index, last = max(index + beyond + 1, _FEWEST_STEPS - 1), len(steps.numbers) - 1
    if index <= last:
        return steps.numbers[index], steps.seconds[index]
    stride = steps.numbers[-1] - steps.numbers[-2]
    return steps.numbers[-1] + (index - last) * stride, steps.seconds[-1] + (index - last) * pace
