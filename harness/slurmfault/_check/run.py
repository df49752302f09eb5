"""The record of one run of the user's job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from slurmfault._check.sbatch import parse
from slurmfault._check.trace import Event
from slurmfault._cluster.cluster import Result
from slurmfault._cluster.evidence import Evidence


class Lane(NamedTuple):
    """Names a job in a way that holds from run to run, as its id does not."""

    submission: int
    task: str


@dataclass(frozen=True, kw_only=True)
class JobRun:
    """A job or an array task that started."""

    id: str
    number: int
    lane: Lane
    name: str
    chain: int = 0
    """Tells apart the jobs of one name that have nothing to do with each other."""
    state: str
    exit_code: int | None = None
    outputs: Sequence[str] = ()
    """Of each attempt."""

    @property
    def work(self) -> tuple[str, int, str]:
        """The same for a job and the ones that it submits to carry on."""
        return self.name, self.chain, self.lane.task


def chains(names: Mapping[str, str], submissions: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    """`JobRun.chain` by job id, given each job's name and the record of each call of sbatch.

    A job carries on from one of its own name that submitted it, or that it waited for.
    """
    if len(names) != len(submissions):  # one was refused, so the two cannot be paired
        return dict.fromkeys(names, 0)
    found: dict[str, int] = {}
    for (job, name), submission in zip(names.items(), submissions, strict=True):
        earlier = [chain for other, chain in found.items() if names[other] == name]
        waits = any(option.name == "dependency" for option in parse(submission["words"])[0])
        if names.get(submission["by"]) == name and submission["by"] in found:
            found[job] = found[submission["by"]]
        elif earlier and (waits or submission["by"]):
            found[job] = earlier[-1]
        else:
            found[job] = len(set(earlier))
    return found


class File(NamedTuple):
    """A result's digests: as it is, and with its lines sorted."""

    digest: str
    unordered: str
    start: str = ""
    size: int = 0


class Strike(NamedTuple):
    """The first fault of a run."""

    seconds: float
    job: int


@dataclass(kw_only=True)
class Run:
    jobs: Sequence[JobRun] = ()
    events: Sequence[Event] = ()
    results: Mapping[str, File] = field(default_factory=dict)
    """By their paths, with links resolved."""
    missing: Sequence[str] = ()
    """The patterns for results that matched no file."""
    verification: Result | None = None
    submit: Result | None = None
    submitted: Sequence[Sequence[str]] = ()
    """The options of each call of sbatch."""
    hang: str = ""
    """What was still unfinished at the deadline."""
    miss: str = ""
    """Why the fault did not fire."""
    unfired: Sequence[str] = ()
    """The faults that had no effect, where there were several."""
    strike: Strike | None = None
    seconds: float = 0
    evidence: Evidence = field(default_factory=dict)

    def events_of(self, job: JobRun) -> list[Event]:
        return [event for event in self.events if event.job == job.number]

    @property
    def victim(self) -> JobRun | None:
        return next((j for j in self.jobs if self.strike and j.number == self.strike.job), None)

    @property
    def unfinished(self) -> list[JobRun]:
        """The jobs that did not complete, and that no later job took over from."""
        last_completed = {job.work: job.lane for job in self.jobs if job.state == "COMPLETED"}
        return [
            job
            for job in self.jobs
            if job.state != "COMPLETED" and last_completed.get(job.work, job.lane) <= job.lane
        ]

    def logs(self) -> dict[str, str]:
        """All that was printed, under names for people."""
        logs = {
            f"job {job.id}, attempt {number}": output
            for job in self.jobs
            for number, output in enumerate(job.outputs, 1)
        }
        if self.submit:
            logs["the submit command"] = self.submit.stdout + self.submit.stderr
        return logs
