"""What a job did before a fault and after it, and which of its files it took up again."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from slurmfault._trials.run import Chain, Run, Strike
from slurmfault._trials.trace import PRINT, Event, Spent, family, saves_in

Work = tuple[Chain, str]


@dataclass
class Side:
    events: list[Event] = field(default_factory=list)
    spent: list[Spent] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """Of Slurm's logs."""


class Use(NamedTuple):
    """Families of the files from before the fault."""

    read: Sequence[str]
    skipped: Sequence[str]
    """Those that were not written again."""


class Sides(NamedTuple):
    before: Side
    after: Side
    ran_again: bool = False

    def use(self) -> Use:
        read = [event.path for event in self._reads()]
        skipped = sorted(_written(self.before.events) - _written(self.after.events))
        return Use(*([*dict.fromkeys(map(family, paths))] for paths in (read, skipped)))

    def lead_in(self) -> list[Spent]:
        """The time up to the restart's first read of its old files, since it last wrote.

        The job does not know yet how far it had come, and has nothing to show for this time.
        """
        read = next((event.seconds for event in self._reads()), 0)
        writes = (e.seconds for e in self.after.events if e.op == "write" and e.seconds < read)
        wrote = max(writes, default=0)
        return [each for each in self.after.spent if wrote < each.seconds <= read]

    def _reads(self) -> Iterator[Event]:
        """Of files that are still as the fault left them."""
        unchanged = _written(self.before.events)
        # GROMACS reads its last checkpoint only to keep a copy, once it has written the next.
        replacing = {id(save.writes[0]): save.path for save in saves_in(self.after.events)}
        for event in self.after.events:
            unchanged.discard(replacing.get(id(event), ""))
            if event.reads and event.path in unchanged:
                yield event
            elif event.op == "rename":
                unchanged.discard(event.target)


def whole(run: Run, work: Work) -> Sides:
    """A clean run, which has all its work ahead of it."""
    jobs = [job for job in run.jobs if job.work == work]
    numbers = {job.number for job in jobs}
    after = Side(
        [event for event in run.events if event.job in numbers],
        [spent for spent in run.spent if spent.job in numbers],
        [line for job in jobs for output in job.outputs for line in output.split("\n")],
    )
    return Sides(Side(), after)


def around(run: Run, strike: Strike, known: Collection[Work]) -> Sides | None:
    """The struck job, and those that carry on its work. `known` is the work of a clean run."""
    target = next((job for job in run.jobs if job.number == strike.job), None)
    if target is None:
        return None
    jobs = {j.number: j for j in run.jobs if j.work == target.work or j.work not in known}
    own = [e for e in run.events if e.job == target.number and e.seconds <= strike.seconds]
    struck = (target.key, max((event.attempt for event in own), default=0))
    ran_again = any((job.key, len(job.outputs) - 1) > struck for job in jobs.values())
    sides = Sides(Side(), Side(), ran_again)

    def side_of(record: Event | Spent) -> Side:
        is_dying = ran_again and (jobs[record.job].key, record.attempt) == struck
        return sides.before if is_dying or record.seconds <= strike.seconds else sides.after

    for event in run.events:
        if event.job in jobs:
            side_of(event).events.append(event)
    for spent in run.spent:
        if spent.job in jobs:
            side_of(spent).spent.append(spent)
    printed = sum(event.size for event in own if (event.attempt, event.op) == (struck[1], PRINT))
    for job in jobs.values():
        for attempt, output in enumerate(job.outputs):
            lines = output.split("\n")
            cut = 0 if (job.key, attempt) > struck else len(lines)
            if (job.key, attempt) == struck and not ran_again:
                cut = printed
            sides.before.lines += lines[:cut]
            sides.after.lines += lines[cut:]
    return sides


def _written(events: Sequence[Event]) -> set[str]:
    """By their last names, so also the files of a folder that was renamed into place."""
    named = {event.target or event.path for event in events if event.op in ("open", "rename")}
    return named | {save.path for save in saves_in(events)}
