"""The record of one run of the user's job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from slurmfault._cluster.evidence import Evidence
from slurmfault._script.sbatch import parse
from slurmfault._slurm.shell import Result
from slurmfault._trials.trace import Event, Spent

LAUNCH_FAILED = "launch failed"
#: With nothing running, a job that waits for one of these reasons will wait for ever.
WAITS_FOR_EVER = (
    *("JobHeld", "job requeued in held state", LAUNCH_FAILED),
    *("BadConstraints", "DependencyNeverSatisfied"),
)


class JobKey(NamedTuple):
    """Names a job in a way that holds from run to run, as its id does not."""

    submission: int
    task: str


class Chain(NamedTuple):
    """A job, and those that carry on its work."""

    name: str
    number: int
    """Tells apart the jobs of one name that have nothing to do with each other."""


@dataclass(frozen=True, kw_only=True)
class JobRun:
    """A job or an array task that started."""

    id: str
    number: int
    key: JobKey
    chain: Chain
    state: str
    exit_code: int | None = None
    outputs: Sequence[str] = ()
    """Of each attempt."""

    @property
    def work(self) -> tuple[Chain, str]:
        """The same for a job and the ones that it submits to carry on."""
        return self.chain, self.key.task


def chains(names: Mapping[str, str], calls: Sequence[Mapping[str, Any]]) -> dict[str, Chain]:
    """Each job's chain, given the jobs' names by id, and the record of each call of sbatch.

    A job carries on from one of its own name that submitted it, or that it waited for.
    """
    if len(names) != len(calls):  # one was refused, so the two cannot be paired
        return {job: Chain(name, 0) for job, name in names.items()}
    found: dict[str, Chain] = {}
    for (job, name), call in zip(names.items(), calls, strict=True):
        parent = found.get(call["by"])
        earlier = [chain for chain in found.values() if chain.name == name]
        waits = any(option.name == "dependency" for option in parse(call["words"])[0])
        if parent and name in (parent.name, "slurm_script"):  # the latter is from `sbatch "$0"`
            found[job] = parent
        elif earlier and (waits or parent):
            found[job] = earlier[-1]
        else:
            found[job] = Chain(name, len(set(earlier)))
    return found


class File(NamedTuple):
    """A result's digests: as it is, and with its lines sorted."""

    digest: str
    unordered: str
    start: str = ""
    size: int = 0
    text: str | None = None
    """All of it, if it is not too large. Of a file of arrays, all but its floats."""
    lines: int = 0
    numbers: bytes = b""
    """Those floats, as doubles."""
    parts: Mapping[str, str] = {}
    """The digest of each array and attribute."""
    lacks: str = ""
    """The package without which only its bytes are known, and not its content."""
    is_unreadable: bool = False
    """By its format's library."""

    @property
    def length(self) -> tuple[int, str]:
        """A text is measured in lines, since a date or a duration in it has no fixed width."""
        return (self.size, "bytes") if "\0" in self.start else (self.lines, "lines")


class Strike(NamedTuple):
    """When a fault fired, and on which job."""

    seconds: float
    job: int


class Stop(NamedTuple):
    """Where `--until` ended a run."""

    works: frozenset[tuple[Chain, str]]
    """Of the jobs that printed the line."""
    position: Mapping[str, int | None]
    """Equal in two runs whose results can be compared. None is for what cannot be told."""


@dataclass(kw_only=True)
class Run:
    jobs: Sequence[JobRun] = ()
    events: Sequence[Event] = ()
    spent: Sequence[Spent] = ()
    results: Mapping[str, File] = field(default_factory=dict)
    """By their paths, with links resolved."""
    missing: Sequence[str] = ()
    """The patterns for results that matched no file."""
    own_logs: Mapping[str, str] = field(default_factory=dict)
    """Of a clean run: the ends of the text files that it wrote last, where they show an error."""
    verification: Result | None = None
    submit: Result | None = None
    submitted: Sequence[Sequence[str]] = ()
    """The options of each call of sbatch."""
    hang: str = ""
    """What was still unfinished at the deadline."""
    cannot_start: bool = False
    """Whether that was a job that this site would never run."""
    stop: Stop | None = None
    resubmission: "Run | None" = None
    """After a failure: this run, with what followed when its command was given again."""
    first_submission: int = 0
    """Of such a run: the jobs before that one belong to the failure."""
    miss: str = ""
    """Why the fault did not fire."""
    incident: str = ""
    """What went wrong with the cluster itself, so that the run shows nothing. It is a miss too."""
    unfired: Sequence[str] = ()
    """The faults that had no effect, where there were several."""
    fired: int = 0
    """How many faults had an effect."""
    first_fault: Strike | None = None
    last_fault: Strike | None = None
    setup_problems: Sequence[str] = ()
    """The stand-ins that could not be made."""
    unsimulated: Sequence[str] = ()
    """What it asked of simulated GPUs, and they could not do."""
    seconds: float = 0
    ended: float = 0
    """As its events count their seconds."""
    busy_share: float = 1
    """How much of the machine's processor time went to any work meanwhile, from 0 to 1."""
    evidence: Evidence = field(default_factory=dict)

    def note_incidents(self, incidents: Sequence[str]) -> None:
        if incidents:
            self.incident = self.miss = incidents[0]

    def events_of(self, job: JobRun) -> list[Event]:
        return [event for event in self.events if event.job == job.number]

    @property
    def has_simulated_gpus(self) -> bool:
        return self.evidence.get("fidelity") == "simulated"

    def values_of(self, option: str) -> list[str]:
        """For each submission that gives sbatch this option, the value that counts."""
        given = ({o.name: o.value for o in parse(words)[0]} for words in self.submitted)
        return [values[option] for values in given if option in values]

    @property
    def own_jobs(self) -> list[JobRun]:
        return [job for job in self.jobs if job.key.submission >= self.first_submission]

    @property
    def has_several_jobs(self) -> bool:
        """Besides those that carry on another's work."""
        return len({job.work for job in self.jobs}) > 1

    @property
    def target_job(self) -> JobRun | None:
        return next(
            (j for j in self.jobs if self.first_fault and j.number == self.first_fault.job), None
        )

    @property
    def unfinished(self) -> list[JobRun]:
        """The jobs that did not complete, and that no later job took over from."""
        last_completed = {job.work: job.key for job in self.jobs if job.state == "COMPLETED"}
        return [
            job
            for job in self.own_jobs
            if job.state != "COMPLETED" and last_completed.get(job.work, job.key) <= job.key
        ]

    def logs(self) -> dict[str, str]:
        """All that was printed, under names for people."""
        logs = {
            f"job {job.id}, attempt {number}": output
            for job in self.own_jobs
            for number, output in enumerate(job.outputs, 1)
        }
        logs |= self.own_logs
        if self.submit:
            logs["the submit command"] = self.submit.stdout + self.submit.stderr
        return logs
