"""What the clean runs, and one restart, give a fault to aim at."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from slurmfault._check.aiming.moments import Moment, Place
from slurmfault._check.aiming.profile import Profile, Round
from slurmfault._check.aiming.trial_faults import AtMoment
from slurmfault._check.context import Arm
from slurmfault._check.judge import Facts
from slurmfault._check.work.sides import Use
from slurmfault._timeline.fault import Fault
from slurmfault._trials.paths import shown
from slurmfault._trials.run import Run
from slurmfault._trials.trace import (
    common_glob,
    is_named_like_a_checkpoint,
    is_named_like_a_log,
)


class Untestable(Exception):
    """The job gives this fault nothing to aim at."""


class Plan(NamedTuple):
    aim: str
    arm: Arm
    place: Place | None = None
    remark: str = ""
    """What a good verdict does not show."""
    review: Callable[[Run, Facts], Facts] = lambda run, facts: facts
    """Adds what only this fault can tell of its run."""


class Checkpoint(NamedTuple):
    rounds: Sequence[Round]
    remark: str = ""
    """Why it may not be the file that the job resumes from."""
    mapped: Sequence[Round] = ()
    """Those of that file, if the job writes it through a mapping, where no write can be failed."""

    def at(self, profile: Profile, place: Place | None) -> Round:
        """The last round up to that place, or without one, a round in the middle."""
        if place is None:
            return self.rounds[len(self.rounds) // 2]
        done = [each for each in self.rounds if profile.place_after(each) <= place]
        return done[-1] if done else self.rounds[0]


@dataclass(frozen=True)
class Baseline:
    run: Run
    profile: Profile
    env: Sequence[str]
    slurm: str
    source: str
    """The job's scripts, without their comments."""
    restart: Callable[[], Use | None] = lambda: None
    """What the job uses when it is interrupted and runs again. The first call costs a run."""

    def checkpoint(self) -> Checkpoint:
        """The saves that a restart goes on from, or else those that look most like such."""
        rounds = self.profile.rounds
        written = {name: [r for r in each if r.writes] for name, each in rounds.items()}
        # A mapped file is written only when it is made.
        written = {n: each for n, each in written.items() if len(each) >= min(2, len(rounds[n]))}
        results = self.run.results
        is_plain = sum(len(r) > 1 or r[0].save.path not in results for r in rounds.values()) < 2
        use = None if is_plain and len(written) == len(rounds) else self.restart()
        for names in (use.read, use.skipped) if use else ():
            used = [rounds[name] for name in names if len(rounds.get(name, ())) > 1]
            if reached := [written[name] for name in names if len(written.get(name, ())) > 1]:
                return Checkpoint(min(reached, key=_unlikeliness))
            if used and written:
                remark = (
                    f"The checkpoint itself, {name_of(used[0])}, was never struck: the job writes "
                    "it through a mapping, where no fault can be aimed."
                )
                return Checkpoint(min(written.values(), key=_unlikeliness), remark, used[0])
        if not written:
            raise Untestable("The job writes no file on the shared filesystem but its log.")
        chosen = min(written.values(), key=_unlikeliness)
        if is_plain or (use and chosen[0].save.family in use.read):
            return Checkpoint(chosen)
        if use:
            return Checkpoint(chosen, "No checkpoint was struck: a restart uses no regular save.")
        guess = f"No restart was seen, so {name_of(chosen)} is only taken to be the checkpoint."
        return Checkpoint(chosen, guess)


def name_of(rounds: Sequence[Round]) -> str:
    """The file, or a glob for files that are numbered."""
    return shown(common_glob(each.save.path for each in rounds))


def _unlikeliness(rounds: Sequence[Round]) -> tuple[object, ...]:
    """Of several, a fault hurts most the one that is changed in place."""
    save, starts = rounds[0].save, [each.writes[0].offset for each in rounds]
    is_renamed = save.path != save.written
    ends = [max(write.offset + write.size for write in each.writes) for each in rounds]
    only_grows = all(
        min(write.offset for write in each.writes) >= end
        for each, end in zip(rounds[1:], ends, strict=False)
    )
    return (
        len(rounds) < 2,
        is_named_like_a_log(save),
        only_grows and any(starts),
        is_renamed,
        not is_renamed and not is_named_like_a_checkpoint(save),
        -len(rounds),
    )


def moment_at(baseline: Baseline, place: Place | None) -> Moment:
    """Without a place, the middle of the run."""
    moment = baseline.profile.moment(place) if place else baseline.profile.middle()
    if moment is None:
        raise Untestable("The job is over too soon to be interrupted. Make it run longer.")
    return moment


def mid_run(baseline: Baseline, place: Place | None, fault: Fault) -> Plan:
    moment = moment_at(baseline, place)
    return Plan(moment.description, AtMoment(fault, moment), moment.place)
