"""Find a state again in another run, and cut the node's power there."""

from collections.abc import Sequence
from dataclasses import dataclass

from slurmfault._check.aiming.baseline import Baseline
from slurmfault._check.aiming.trial_faults import PowerCut, let_finish
from slurmfault._check.context import TrialContext
from slurmfault._check.crashes.states import State
from slurmfault._protocol.requests import StoreWaiting
from slurmfault._timeline.events import EffortEvent, FileCall
from slurmfault._timeline.trigger import TriggerOn
from slurmfault._timeline.watches import FileWatch, NotedWatch
from slurmfault._trials.run import JobKey
from slurmfault._trials.trace import Event, family

_ANY = "\0"


class Names:
    """What a path has in common with its like in any other run."""

    def __init__(self, baseline: Baseline) -> None:
        profile = baseline.profile
        self._steady = _parts(profile.marks) & _parts(profile.other_marks)
        self._known: dict[str, str] = {}

    def kind_of(self, path: str) -> str:
        if path not in self._known:
            parts = family(path).split("/")
            self._known[path] = "/".join(p if p in self._steady else _ANY for p in parts)
        return self._known[path]

    def act_of(self, event: Event) -> tuple[str, str]:
        return event.op, self.kind_of(event.path)


@dataclass(frozen=True)
class InState:
    """Arms a trial: once the job has done one act that often, it counts the other."""

    key: JobKey
    names: Names
    acts: Sequence[tuple[tuple[str, str], int]]
    state: State

    def __call__(self, trial: TrialContext) -> None:
        state, stage, seen_so_far = self.state, 0, 0

        def has_come(seen: FileCall | EffortEvent) -> bool:
            nonlocal stage, seen_so_far
            event = trial.recorder.event_of(seen) if isinstance(seen, FileCall) else None
            if not event or trial.key_of(event.job) != self.key:
                return False
            seen_so_far += self.names.act_of(event) == self.acts[stage][0]
            if seen_so_far == self.acts[stage][1]:
                stage, seen_so_far = stage + 1, 0
                # In a run of its real length, the kernel would have sent what is that old.
                if stage < len(self.acts):
                    seen.host.tell(StoreWaiting())
            return stage == len(self.acts)

        def prepare(call: FileCall | EffortEvent) -> None:
            assert isinstance(call, FileCall)
            if state.is_after:
                let_finish(call)
            if not state.lost:
                call.host.call(StoreWaiting())
            if state.prefix:
                call.store_prefix(state.prefix)

        held = [FileWatch(ops=(op,), glob=_glob(kind)) for (op, kind), _ in self.acts]
        trigger = TriggerOn(
            description=f"the {held[-1].ops[0]} of {held[-1].glob}",
            watch=NotedWatch(held=held),
            new_counter=lambda: has_come,
            prepare=prepare,
            needs_job_ids=True,
        )
        trial.inject(PowerCut(), trigger)


def _parts(events: Sequence[Event]) -> set[str]:
    paths = {path for event in events for path in (event.path, event.target)}
    return {part for path in paths for part in family(path).split("/")}


def _glob(kind: str) -> str:
    return "".join("*" if letter in f"#[?{_ANY}" else letter for letter in kind)
