"""What the clean runs give a fault to aim at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from slurmfault import when
from slurmfault._check.aiming.injection_points import BaselineProfile
from slurmfault._check.aiming.trial_faults import inject_at
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.trigger import Trigger
from slurmfault._timeline.watches import glob_matches
from slurmfault._trials.run import Run
from slurmfault._trials.runner import Arm
from slurmfault._trials.trace import (
    Event,
    Save,
    checkpoints,
    common_glob,
    flushes_in,
    is_named_like_a_log,
    overwrites,
    saves_in,
)


class Untestable(Exception):
    """The job gives this fault nothing to aim at."""


class Plan(NamedTuple):
    aim: str
    arm: Arm


@dataclass(frozen=True)
class Baseline:
    """What the clean runs showed."""

    run: Run
    profile: BaselineProfile
    env: Sequence[str]
    slurm: str
    source: str
    """The job's scripts, without their comments."""

    def glob_of(self, series: Sequence[Save]) -> str:
        """Matches the names under which these saves are written, in this run and in any other."""
        names = {save.family for save in series}
        others = [save for save in self.profile.other_saves if save.family in names]
        # If no name is the same, it is a random one, and the other run has it at the same place.
        places = [self.profile.saves.index(save) for save in series if save in self.profile.saves]
        others = others or [s for i, s in enumerate(self.profile.other_saves) if i in places]
        return common_glob(save.written for save in [*series, *others])

    def writing(self, save: Save, series: Sequence[Save], after_bytes: int = 0) -> Trigger:
        glob = self.glob_of(series)
        alike = [s for s in saves_in(self.run.events) if glob_matches(glob, s.written)]
        nth = sum(other.writes[0].seconds <= save.writes[0].seconds for other in alike)
        return when.writing(glob, nth, after_bytes)

    def middle_save(self) -> tuple[Save, list[Save]]:
        """A save in the middle of the run, and the others of its kind."""
        saves = self.profile.saves
        if series := checkpoints(saves):
            return series[len(series) // 2], series
        if not saves:
            raise Untestable("The job writes no file on the shared filesystem but its log.")
        return saves[len(saves) // 2], [saves[len(saves) // 2]]

    def flushed_file(self) -> tuple[Save, list[list[Event]]] | None:
        """The file that is saved without being closed, unless there is a likelier checkpoint."""
        events = self.run.events_of(self.profile.job)
        seconds = events[-1].seconds - events[0].seconds if events else 0
        series = checkpoints(self.profile.saves)
        has_checkpoints = series and not is_named_like_a_log(series[0])
        files = [
            (save, flushes)
            for save in self.profile.saves
            if len(flushes := flushes_in(save, seconds)) > 1
            and (overwrites(save) or not is_named_like_a_log(save))
        ]
        if has_checkpoints:  # of which a rename keeps each safe, or that are mere appended rows
            is_safe = series[0].path != series[0].written or series[-1].writes[0].offset
            files = [each for each in files if is_safe and overwrites(each[0])]
        return max(files, key=lambda each: (overwrites(each[0]), each[0].size), default=None)


def mid_run(baseline: Baseline, fault: Fault) -> Plan:
    point = baseline.profile.middle()
    if point is None:
        raise Untestable("The job is over too soon to be interrupted. Make it run longer.")
    return Plan(point.description, lambda trial: inject_at(trial, fault, point))
