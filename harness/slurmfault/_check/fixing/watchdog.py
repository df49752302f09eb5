"""Build `mitigations/watchdog.sh` into a batch script."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from slurmfault._base import amounts
from slurmfault._check.fixing import progress_files, requeueing
from slurmfault._fitting.site_inference import DEFAULT_TIME_LIMIT
from slurmfault._script import editing, sbatch, shell
from slurmfault._trials.run import Run
from slurmfault._trials.trace import PRINT, START, by_family, saves_in

ENTRY = "requeue_on_silence"
_SHORTEST_SILENCE = 1800
_MARGIN = 1.5
# A hang that is noticed later than this share of the time limit has cost nearly all that it can.
_LATEST = 0.75


class Signs(NamedTuple):
    """How a job shows that it is alive."""

    seconds: int
    """Longer than any silence of a real run."""
    globs: Sequence[str]


def signs_of(clean: Run) -> Signs | None:
    """None if the job is silent for too much of its run.

    A real run may fill its time limit, and its silences may grow in proportion.
    """
    jobs = {save: job for job in clean.jobs for save in saves_in(clean.events_of(job))}
    regular = [saves for saves in by_family(jobs).values() if saves[1:] or saves[0].writes[1:]]
    stored = {id(event) for saves in regular for save in saves for event in save.writes}
    share = 0.0
    for job in clean.jobs:
        events = clean.events_of(job)
        signs = [e.seconds for e in events if e.op in (START, PRINT) or id(e) in stored]
        times = [*signs, *(event.seconds for event in events[-1:])]
        gaps = [late - early for early, late in itertools.pairwise(times)]
        share = max(share, max(gaps) / sum(gaps) if any(gaps) else 1)
    limit = _time_limit(clean)
    seconds = max(_SHORTEST_SILENCE, 600 * math.ceil(_MARGIN * share * limit / 600))
    words = [progress_files.word([(save.path, jobs[save]) for save in each]) for each in regular]
    return Signs(seconds, words) if seconds <= _LATEST * limit else None


def _time_limit(clean: Run) -> int:
    limits = map(amounts.seconds, [DEFAULT_TIME_LIMIT, *clean.values_of("time")])
    return [*filter(None, limits)][-1]


def with_watchdog(script: str, signs: Signs) -> str:
    if not requeueing.runs_in(script) or requeueing.call_in(shell.parse(script), ENTRY):
        return script
    edited, library = requeueing.requeueable(script), requeueing.library()
    words = [ENTRY, f"--seconds={signs.seconds}", *(f"--watch={glob}" for glob in signs.globs)]
    code = f"{requeueing.library('watchdog.sh')}\n{' '.join(words)}\n"
    if library in edited:
        return edited.replace(library, f"{library}\n{code}", 1)
    whole = editing.with_code(edited, f"\n{library}\n{code}")
    return whole if sbatch.options_of(whole) == sbatch.options_of(edited) else script
