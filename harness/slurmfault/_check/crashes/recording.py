"""Choose the saves of a clean run whose states are tried."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from slurmfault._check.aiming.baseline import Baseline, Plan, name_of
from slurmfault._check.aiming.moments import Place
from slurmfault._check.aiming.profile import Round
from slurmfault._check.crashes import states
from slurmfault._check.crashes.aiming import InState, Names
from slurmfault._check.crashes.flaws import Flaw, Window
from slurmfault._check.crashes.states import State
from slurmfault._timeline.watches import COMMIT
from slurmfault._trials.trace import PRINT, Event, family, is_named_like_a_log

MOST_STATES = 30
# Merging compares the changed files at each operation, which grows with the square of these.
_MOST_OPERATIONS = 2000
_OF_A_MAPPING = "It saves through a mapping, so only the states between its syncs were tried."


class Crash(NamedTuple):
    plan: Plan
    flaw: Flaw | None


class Crashes(NamedTuple):
    tried: Sequence[Crash]
    total: int
    has_a_checkpoint: bool
    """If so, the first crash is the one between two of those."""
    before_any_checkpoint: Place
    saves: str
    """Which they are, in words."""
    remark: str


def crashes_of(baseline: Baseline) -> Crashes:
    """Raises `Untestable` if the job saves nothing."""
    checkpoint, profile = baseline.checkpoint(), baseline.profile
    rounds = checkpoint.mapped or checkpoint.rounds
    recording = _Recording(baseline, rounds)
    regular, of_results = list(recording.of_a_checkpoint()), list(recording.of_the_results())
    last, own = profile.last_save, rounds[0].save
    is_a_result = own.path in baseline.run.results or (last and last.family == own.family)
    only = [] if regular or (of_results and is_a_result) else [*recording.of_one_save(rounds[:1])]
    found = [*regular, *only, *of_results]
    chosen = sorted({len(found) * n // MOST_STATES for n in range(MOST_STATES)}) if found else []
    saves = {f"a save of {name_of(rounds)}": regular or only, "the result": of_results}
    return Crashes(
        tried=[found[index] for index in chosen],
        total=len(found),
        has_a_checkpoint=bool(regular),
        before_any_checkpoint=profile.place_before(profile.place_after(rounds[0])),
        saves=" and of ".join(name for name, crashes in saves.items() if crashes),
        remark=_OF_A_MAPPING if checkpoint.mapped else checkpoint.remark,
    )


class _Recording:
    def __init__(self, baseline: Baseline, rounds: Sequence[Round]) -> None:
        """`rounds` are those of the checkpoint."""
        self._baseline, self._profile = baseline, baseline.profile
        self._rounds, self._names = rounds, Names(baseline)
        events = baseline.run.events_of(self._profile.job)
        unused = self._unused(events)
        self._events = [
            event
            for event in events
            if (event.op == COMMIT or (event.is_work and event.op != PRINT))
            and family(event.path) not in unused
        ]
        self._index = {id(event): index for index, event in enumerate(self._events)}

    def _unused(self, events: Sequence[Event]) -> Collection[str]:
        """The logs and status files, which keep their one name and which nothing reads."""
        baseline, use = self._baseline, self._baseline.restart()
        paths = {event.path for event in baseline.run.events if event.reads}
        paths |= {p for e in events if e.op in ("rename", "unlink") for p in (e.path, e.target)}
        paths |= {*baseline.run.results, self._rounds[0].save.path}
        used = {*map(family, paths), *(use.read if use else ())}
        return {
            name
            for name, rounds in self._profile.rounds.items()
            if name not in used and len({each.save.path for each in rounds}) == 1
            if is_named_like_a_log(rounds[0].save) or (use and baseline.run.results and rounds[1:])
        }

    def of_a_checkpoint(self) -> Iterator[Crash]:
        """All from one save's end to the next one's, so also a file that is saved in between."""
        profile, middle = self._profile, self._profile.middle()
        rounds = list({profile.place_after(each): each for each in self._rounds}.values())
        # After the last one, a job may never print the line that ends its run.
        rounds = rounds[:-1] if self._baseline.run.stop and rounds[2:] else rounds
        if not rounds[1:]:
            return
        earlier = sum(bool(middle and profile.place_after(r) <= middle.place) for r in rounds)
        index = min(max(earlier, 1), len(rounds) - 1)
        last, chosen = rounds[index - 1 : index + 1]
        begin, end = map(self._end_of_stretch, (last, chosen))
        begin = max(begin, end - _MOST_OPERATIONS)
        anchor = self._index[id(last.events[-1])]
        for state, crash in self._between(begin, end, anchor, profile.place_after(last)):
            if state.lost or not state.is_after:  # or it is the first again, one save later
                yield crash

    def of_the_results(self) -> Iterator[Crash]:
        """Those that are saved once, or only at the very end, and else the last save of any."""
        profile, run, last = self._profile, self._baseline.run, self._profile.last_save
        if run.stop or not last:
            return
        end, found = profile.place_after(Round(last, last.events)), dict[Place, list[Round]]()
        for rounds in profile.rounds.values():
            place = profile.place_after(rounds[0])
            if place == end or not rounds[1:]:
                for each in (each for each in rounds if each.save.path in run.results):
                    found.setdefault(place, []).append(each)
        own = [r for r in profile.rounds[last.family] if r.save.events[0] is last.events[0]]
        found.setdefault(end, own[-1:])
        for place in sorted(found):
            yield from self.of_one_save(found[place], place if place == end else None)

    def of_one_save(self, rounds: Sequence[Round], place: Place | None = None) -> Iterator[Crash]:
        """Without a `place`, the job may have had nothing to go on from."""
        own = [self._index[id(e)] for each in rounds for e in each.events if id(e) in self._index]
        if not own:
            return
        marks = self._profile.marks_around(self._events[min(own)])
        begin = min(self._index[id(mark)] for mark in marks if id(mark) in self._index)
        handle = self._events[min(own)].handle
        opened = next(i for i in range(begin, min(own) + 1) if self._events[i].handle == handle)
        begin = max(begin, max(own) - _MOST_OPERATIONS)
        paths = {self._events[index].path for index in own}
        for state, crash in self._between(begin, max(own) + 1, opened, place):
            is_inside = begin + state.held + state.is_after > opened or state.prefix
            if is_inside and paths.issuperset(state.lost):
                yield crash

    def _end_of_stretch(self, chosen: Round) -> int:
        """Short of the final result, which has a turn of its own."""
        marks, last = self._profile.marks_around(chosen.events[-1]), self._profile.last_save
        if last and last.family != chosen.save.family and not self._profile.rounds[last.family][1:]:
            end = self._index[id(chosen.events[-1])]
            own = (self._index.get(id(mark), -1) for mark in marks if mark.path == last.written)
            marks = [] if any(index > end for index in own) else marks
        return max(self._index.get(id(mark), -1) for mark in [*marks, chosen.events[-1]]) + 1

    def _between(
        self, begin: int, end: int, anchor: int, place: Place | None
    ) -> Iterator[tuple[State, Crash]]:
        """A trial finds its operation by counting from the `anchor`, if that comes first."""
        names, past, events = self._names, self._events[:begin], self._events[begin:end]

        def counted(first: int, index: int) -> tuple[tuple[str, str], int]:
            act = names.act_of(self._events[index])
            return act, sum(names.act_of(e) == act for e in self._events[first : index + 1])

        window, start = Window(past, events), counted(0, anchor)
        for state in states.states_of(events, names.kind_of):
            held = begin + state.held
            acts = [start, counted(anchor + 1, held)] if held > anchor else [counted(0, held)]
            arm = InState(self._profile.job.key, names, acts, state)
            yield state, Crash(Plan(window.described(state), arm, place), window.flaw(state))
