"""Everything that the harness can ask of an agent, and what each request gives back.

A `key` names the fault or the pause on whose behalf something is done, so that several can overlap.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Optional

from slurmfault._protocol.wire import Message, Request

# The host as a whole


@dataclass(frozen=True)
class File(Message):
    path: str
    content: bytes
    mode: int = 0o644
    owner: str = "root"


@dataclass
class Prepare(Request[None]):
    """Turn a fresh container into a host, as far as that needs no other host."""

    role: Literal["controller", "login", "node"]
    addresses: Mapping[str, str]
    name_server: str | None
    """The host that knows those addresses, if not all do."""
    users: Mapping[str, int]
    """Each with its id."""
    groups: Sequence[str]
    files: Sequence[File]
    gpus: int
    capacity: int
    """Of the shared filesystem, in bytes."""
    attribute_cache: float
    jobs_have_cgroups: bool
    unenforced_memory: int | None
    """The host's memory in bytes, if the engine gives it no cgroups, and so cannot limit it."""


@dataclass
class JoinNetwork(Request[None]):
    """Connect to the bridge of a controller that has been prepared."""


@dataclass
class CutNetwork(Request[None]):
    """Lose the traffic to and from `peers`. No peers ends the cut."""

    key: str
    peers: Sequence[str]
    reject: bool
    breaks_streams: bool = False
    """Whether the connections that `Dial` makes are lost too."""


@dataclass
class Freeze(Request[None]):
    """Stop every process but the agent and the shared filesystem."""


@dataclass
class Thaw(Request[None]):
    pass


@dataclass
class WakeSuspended(Request[None]):
    """On cgroup v1 not even SIGKILL reaches a suspended job, so its host could not be removed."""


@dataclass
class Crash(Request[None]):
    """Lose everything that a power cut would."""

    timeout: float


@dataclass
class Scrub(Request[list[str]]):
    """Remove what a test left on this host. The reply names whatever is still wrong."""

    timeout: float


@dataclass
class Halt(Request[list[str]]):
    """As `Scrub`, but only the `spared` daemons live on, and Slurm's state goes too."""

    spared: Sequence[str]
    files: Sequence[File]
    """To install before the daemons start again."""
    timeout: float


@dataclass
class ResetClock(Request[None]):
    """Undo every jump. No program that has seen one may be running."""


@dataclass
class MoveClock(Request[int]):
    """Move every host's clock on to `target`, and by at least `seconds`. The reply is the step."""

    target: int
    seconds: int


@dataclass
class Stay(Request[None]):
    """Keep running when the harness disconnects."""


# Programs and daemons


@dataclass
class Exited(Message):
    returncode: int | None
    """None if it was killed at its timeout."""
    stdout: bytes
    stderr: bytes


@dataclass
class Run(Request[Exited]):
    """Run a program to its end, or kill its process group at the timeout."""

    argv: Sequence[str]
    timeout: float
    user: str = "root"
    env: Mapping[str, str] = field(default_factory=dict)
    login: bool = False
    """Whether `env` adds to a login shell's variables, and not to a bare PATH."""
    watched: bool = True
    """If not, its calls and those of its descendants are never held or reported."""
    key: str = ""
    """For `Expire`."""


@dataclass
class Expire(Request[None]):
    """Let a `Run`'s timeout come now."""

    key: str


@dataclass
class Start(Request[None]):
    """Start a program, whatever its `timeout`. With `merged`, all its output is `stdout`."""

    key: str
    run: Run
    merged: bool


@dataclass
class StartArchive(Request[None]):
    """Start a tar that prints a shared file or folder, with the rights of `user`."""

    key: str
    path: str
    user: str


@dataclass
class Collected(Message):
    stdout: bytes
    stderr: bytes
    returncode: int | None
    is_last: bool


@dataclass
class Collect(Request[Collected]):
    """Wait, however long it takes, until a started program prints more or ends."""

    key: str


@dataclass
class StopReading(Request[None]):
    """Close "stdout" or "stderr", so that a write there gets SIGPIPE. Not during a `Collect`."""

    key: str
    stream: str


@dataclass
class SignalGroup(Request[None]):
    key: str
    number: int


@dataclass(frozen=True)
class Daemon(Message):
    name: str
    argv: Sequence[str]
    listens_on: int | str
    """A TCP port, or the path of a socket."""
    user: str = "root"


@dataclass
class StartDaemon(Request[None]):
    """Reply once the daemon listens. It may be running already."""

    daemon: Daemon
    timeout: float


@dataclass
class StopDaemon(Request[None]):
    """Stop a daemon in good order, so that it saves its state, and reply once it is gone."""

    name: str
    timeout: float


@dataclass
class StallDaemon(Request[None]):
    name: str
    stalled: bool


@dataclass
class DaemonLogs(Message):
    logs: Mapping[str, str]
    dead: Sequence[str]


@dataclass
class ReadDaemonLogs(Request[DaemonLogs]):
    pass


# TCP connections into the host, carried by these requests


@dataclass
class Dial(Request[None]):
    key: str
    port: int


@dataclass
class Send(Request[None]):
    """No data says that no more will follow."""

    key: str
    data: bytes


@dataclass
class Receive(Request[bytes]):
    """Wait, however long it takes. No data means that no more will come."""

    key: str


@dataclass
class HangUp(Request[None]):
    key: str


# The harness's own file access, which no fault or trigger sees


@dataclass
class Unpack(Request[None]):
    """Unpack a tar archive with the rights of `user`."""

    directory: str
    archive: bytes
    user: str
    key: str = ""
    """Names an archive that comes in pieces, one request after another."""
    is_last: bool = True


@dataclass
class Read(Request[bytes]):
    """Read a regular file. An abridged one loses its middle if it is large."""

    path: str
    abridged: bool


@dataclass
class WipeShared(Request[None]):
    pass


@dataclass
class DropCaches(Request[None]):
    """Make this host see the shared filesystem as it is now."""

    recount: bool = False
    """Whether to measure the space in use again."""


@dataclass
class KeepCaches(Request[None]):
    """Let nothing expire that this host has cached of the paths that `pattern` matches."""

    key: str
    pattern: str


@dataclass
class DamageFiles(Request[list[str]]):
    """Damage the stored files that `pattern` matches. The reply names those that have changed."""

    pattern: str
    how: str


@dataclass
class NameOwner(Request[None]):
    """Note which test has the cluster, for `slurmfault status`."""

    test: str


# Watching and answering calls


@dataclass
class FilePattern(Message):
    """Selects the file operations that meet every field that is not None."""

    ops: Sequence[str]
    path: str | None = None
    """A regular expression."""
    log: bool | None = None
    contains: str | None = None
    callers: Sequence[str] | None = None
    writing: bool | None = None
    quotes: bool | None = None
    """Selects nothing, but has writes reported with their text."""
    notes: bool | None = None
    """Selects nothing, but has the calls reported in batches, and not held."""
    line: str | None = None
    """A regular expression for a line of output that a write completes."""


@dataclass
class WatchEffort(Request[None]):
    is_wanted: bool


@dataclass
class WatchFiles(Request[None]):
    patterns: Sequence[FilePattern]
    passes: int | None = None
    """Once the host has noted that many calls, it holds those too."""


@dataclass
class SendNotes(Request[None]):
    """Report the calls that have been noted, before the reply."""


@dataclass
class StoreWaiting(Request[None]):
    """Store the data that this host has accepted, as its kernel might at any moment."""


@dataclass
class AnswerFileCall(Request[None]):
    number: int
    errno: int = 0
    log: str | None = None
    """For the opening of a job's log: the file in which to record what is written to it."""


@dataclass
class StorePrefix(Request[None]):
    """Store the first `size` bytes of a held write."""

    number: int
    size: int


@dataclass
class HoldFast(Request[None]):
    """Let no signal end the wait of a held call."""

    number: int


@dataclass
class WatchCommands(Request[None]):
    commands: Sequence[str]


@dataclass
class AnswerCommand(Request[None]):
    number: int
    stdout: str = ""
    stderr: str = ""
    returncode: int | None = None
    """Exit with this status, without running the command."""
    report_end: bool = False
    """Whether to hold the call again once the command has run."""
    capture: bool = False
    """Whether to report its standard output then, and print that answer's `stdout` in its place."""
    copy: bool = False
    """Whether to report a copy of what it printed then."""


# A job's processes

#: Where launchers put a process's rank. The first are those of a launcher inside another.
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")


@dataclass
class Process(Message):
    pid: int
    name: str
    command: str
    resident_kb: int
    is_asleep: bool
    ranks: Mapping[str, int] = field(default_factory=dict)


@dataclass
class JobProcesses(Message):
    processes: Sequence[Process]
    age: float
    """Seconds since Slurm launched the oldest of the job's steps on this node."""
    cpu_seconds: float
    """What they and their finished children have used."""


@dataclass
class ListProcesses(Request[JobProcesses]):
    job: int
    timed: bool
    """Whether to measure `cpu_seconds`."""


@dataclass
class PauseJob(Request[int]):
    """Stop the job's processes, and any task of it that starts. The reply counts them so far."""

    key: str
    job: int


@dataclass
class ResumeJob(Request[None]):
    """End one pause. The job runs again when none is left."""

    key: str
    job: int


@dataclass
class ResumeBatchShell(Request[None]):
    """Let the process that runs a paused job's script go on, and keep the others still."""

    job: int


@dataclass
class Signalled(Message):
    has_come: bool
    signals: Sequence[str]
    doomed: Sequence[int]
    """The threads that Slurm will kill as soon as the pause is over."""


@dataclass
class AwaitSignal(Request[Signalled]):
    """Wait until Slurm has signalled, suspended or killed a paused job."""

    job: int
    timeout: float
    number: int = 0
    """The signal, if it is known."""


@dataclass
class AwaitDeath(Request[None]):
    thread: int
    timeout: float


@dataclass
class SignalProcess(Request[None]):
    pid: int
    number: int


@dataclass
class KillForMemory(Request[Optional[bool]]):
    """Have the kernel kill a process for lack of memory.

    The reply says whether it did, or is None if the process has no memory cgroup.
    """

    pid: int


# Restrictions. A host derives each limit from all of those in force.


@dataclass
class HideProc(Request[None]):
    key: str
    job: int


@dataclass
class LimitResource(Request[None]):
    """Lower a soft limit of the job's processes."""

    key: str
    job: int
    name: Literal["nofile", "nproc"]
    value: int


@dataclass
class LimitMemory(Request[Optional[int]]):
    """Leave the job `free` bytes beyond what it uses now.

    The reply is the number of bytes that its own limit leaves it, or None if it has no memory
    cgroup.
    """

    key: str
    job: int
    free: int


@dataclass
class FillDisk(Request[None]):
    """Shrink a tmpfs to what it holds now, plus `free` bytes."""

    key: str
    directory: str
    free: int


@dataclass
class HangProcess(Request[None]):
    key: str
    pid: int


@dataclass
class SlowJobs(Request[None]):
    key: str
    factor: float


@dataclass
class LoseMount(Request[None]):
    """Fail every use of the shared filesystem."""

    key: str


@dataclass
class LosePackets(Request[None]):
    key: str
    senders: Sequence[str]
    share: float


@dataclass
class ResetConnections(Request[None]):
    """Answer every packet to one of this host's `ports` with a reset.

    Each new connection is a hit, and those that were open are one together.
    """

    key: str
    ports: Sequence[int]


@dataclass
class BreakGpu(Request[None]):
    key: str
    index: int
    how: Literal["lost", "ecc_errors"]


@dataclass
class TakeGpuMemory(Request[None]):
    """Leave `free` bytes beyond what its processes hold now."""

    key: str
    index: int
    free: int


@dataclass
class CountHits(Request[int]):
    """How much the restriction with this key has changed, also after it was lifted."""

    key: str


@dataclass
class Lift(Request[None]):
    """End every restriction that has this key."""

    key: str
