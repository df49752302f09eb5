"""The trial `corrupt-checkpoint`: a node goes down, and the job's newest checkpoint is damaged."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from slurmfault._check.aiming.baseline import Baseline, Plan, Untestable, moment_at, name_of
from slurmfault._check.aiming.moments import Place
from slurmfault._check.aiming.profile import Round
from slurmfault._check.aiming.trial_faults import AtMoment, PowerCut
from slurmfault._check.context import TrialContext
from slurmfault._check.judge import Facts
from slurmfault._timeline.context import FaultContext
from slurmfault._timeline.fault import Fault
from slurmfault._trials.paths import shown
from slurmfault._trials.run import Run
from slurmfault._trials.trace import Event, family, is_named_like_a_log, saves_in
from slurmfault.faults._files import damage

_DAMAGE = {
    "truncate": "is cut in half",
    "zeros": "has zeros for its second half",
    "flip": "has one bit flipped",
}


@dataclass(frozen=True, repr=False)
class _Damage(Fault):
    trial: TrialContext
    name: str
    """The checkpoints' family."""
    how: str
    damaged: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"Corrupt(how={self.how!r}) and a power cut"

    def apply(self, context: FaultContext) -> None:
        job = context.target.running()
        events = [event for event in self.trial.recorder.all_events() if event.job == job.number]
        saves = [save for save in saves_in(events, mapped=True) if save.family == self.name]
        if not saves:
            raise context.target.missed("the job had saved no checkpoint yet")
        self.damaged.extend(damage(context, re.escape(saves[-1].path), self.how))
        if not self.damaged:
            raise context.target.missed(f"{shown(saves[-1].path)} had nothing there to damage")
        context.apply(PowerCut())


def _checkpoints(baseline: Baseline) -> Sequence[Round]:
    """The largest of the regular saves that a restart reads."""
    if (use := baseline.restart()) is None:
        raise Untestable("The job was not seen to run again, so it has no checkpoint to damage.")
    found = (baseline.profile.rounds.get(name, []) for name in use.read)
    regular = [each for each in found if each[1:] and not is_named_like_a_log(each[0].save)]
    if not regular:
        raise Untestable("A restart reads no regular checkpoint, so there is none to damage.")
    rounds = max(regular, key=lambda each: max(one.save.size for one in each))
    if len(rounds) < 3:
        raise Untestable(f"The job saves {name_of(rounds)} only twice. Have it save more often.")
    return rounds


def plan(how: str, baseline: Baseline, place: Place | None) -> Plan:
    """By default it strikes when there is an earlier checkpoint to fall back on."""
    rounds, profile = _checkpoints(baseline), baseline.profile
    name, damaged = rounds[0].save.family, list[str]()
    place = place or profile.place_after(rounds[max(1, (len(rounds) - 1) // 2)])
    moment = moment_at(baseline, place)

    def arm(trial: TrialContext) -> None:
        AtMoment(_Damage(trial, name, how, damaged), moment)(trial)

    def stores(events: Sequence[Event]) -> int:
        saves = (save for save in saves_in(events, mapped=True) if save.family == name)
        return sum(event.op in ("write", "fsync") for save in saves for event in save.events)

    def review(run: Run, facts: Facts) -> Facts:
        if facts.has_trouble or facts.miss or not (run.first_fault and run.target_job):
            return facts
        heirs = {job.number for job in run.jobs if job.work == run.target_job.work}
        events = [event for event in run.events if event.job in heirs]
        read = {e.path for e in events if e.reads and e.seconds > run.first_fault.seconds}
        has_fallen_back = any(family(path) == name for path in read.difference(damaged))
        if has_fallen_back or stores(events) > stores(baseline.run.events_of(profile.job)):
            return facts
        if read.isdisjoint(damaged):
            return Facts(miss=f"The restart did not read {shown(damaged[0])}.")
        doubt = (
            f"It went on from {shown(damaged[0])} although that {_DAMAGE[how]}, so the damage "
            "missed what counts. Nothing shows that it would notice any."
        )
        return replace(facts, doubt=facts.doubt or doubt)

    aim = f"the newest {name_of(rounds)} {_DAMAGE[how]}, {moment.description}"
    return Plan(aim, arm, moment.place, review=review)
