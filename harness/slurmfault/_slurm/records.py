"""Read what Slurm says of jobs: squeue's rows, and the completion log's record of each attempt."""

import re
from dataclasses import dataclass
from datetime import datetime, timezone

from slurmfault._site.hostlist import expand

FINAL_STATES = frozenset(
    [
        "BOOT_FAIL",
        "CANCELLED",
        "COMPLETED",
        "DEADLINE",
        "FAILED",
        "NODE_FAIL",
        "OUT_OF_MEMORY",
        "PREEMPTED",
        "TIMEOUT",
    ]
)
_ON_NODES = frozenset({"RUNNING", "SUSPENDED", "SIGNALING", "STOPPED", "RESIZING"})
_OOM_MARK = 125  # what Slurm records in place of SIGKILL
_NO_LIMIT = ("UNLIMITED", "365-00:00:00")  # the backfill scheduler turns the first into the second

# Control characters end the fields and the row, because a job's name may hold anything else.
_FIELDS = (
    "JobID ArrayJobID ArrayTaskID State Partition NodeList StartTime EndTime TimeLimit "
    "PreemptTime HetJobID admin_comment Reason"
)
QUEUE_FORMAT = "".join(f"{field}:0\x1f," for field in _FIELDS.split()) + "Name:0\x1e"

_ENDING = re.compile(
    r"JobId=(?P<number>\d+) UserId=\S+ GroupId=\S+ Name=(?P<name>.*) JobState=(?P<state>\w+) "
    r"Partition=(?P<partition>\S+) TimeLimit=\S+ StartTime=(?P<start>\S+) EndTime=(?P<end>\S+) "
    r"NodeList=(?P<nodes>\S*) .* EligibleTime=\S+(?: ArrayJobId=(?P<array>\d+) "
    r"ArrayTaskId=(?P<task>\d+))?(?: HetJobId=(?P<leader>\d+))?"
    r".* ExitCode=(?P<status>\d+):(?P<signal>\d+)",
    re.DOTALL,
)
END_OF_ENDING = re.compile(rb" DerivedExitCode=\d+:\d+ ExitCode=\d+:\d+[^\n]*\n")


@dataclass(frozen=True, kw_only=True)
class Record:
    """One job or array task at one moment."""

    id: str
    """As users write it: "7", or "7_2" for a task."""
    number: int
    """The plain id, which each array task gets when it starts."""
    name: str
    state: str
    partition: str
    nodes: tuple[str, ...]
    start: int
    end: int
    """When it ended, or will reach its time limit. 0 if neither is known."""
    reason: str = ""
    exit_code: int | None = None
    warn_time: int = 0
    warn_signal: int = 0
    warns_shell: bool = False
    """Whether --signal goes to the batch shell, and not to the steps."""
    preempted: bool = False
    leader: int = 0
    """For a component of a heterogeneous job, the number of the first one."""
    array: str = ""
    """For an array's task, what --array was."""

    @property
    def submission(self) -> str:
        """The id that sbatch printed."""
        return str(self.leader or self.id.partition("_")[0])

    @property
    def is_on_nodes(self) -> bool:
        return self.state in _ON_NODES


def array_indices(expression: str) -> list[int]:
    """The tasks that an --array such as 1-3,10-20:5%2 asks for."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", expression.partition("%")[0])
    steps = (
        range(int(low), int(high or low) + 1, int(step or 1) or 1) for low, high, step in ranges
    )
    return [index for each in steps for index in each]


def _nodes(nodelist: str) -> tuple[str, ...]:
    return () if nodelist == "(null)" else expand(nodelist)


def seconds(text: str) -> int:
    if text.isdigit():
        return int(text)
    try:
        return int(datetime.fromisoformat(text).replace(tzinfo=timezone.utc).timestamp())
    except ValueError:  # N/A, None, Unknown
        return 0


def parse_queue(text: str) -> list[Record]:
    records = []
    for row in text.split("\x1e\n"):
        fields = row.split("\x1f", len(_FIELDS.split()))
        if len(fields) <= len(_FIELDS.split()):
            continue
        number, array, task, state, partition, nodes, start, end, limit, *rest = fields
        preempt_time, leader, comment, reason, name = rest
        noted = dict(re.findall(r"\b(warn_\w+(?==\d+\b)|array)=(\S+)", comment))  # by our plugin
        records.append(
            Record(
                id=f"{array}_{task}" if task.isdigit() else number,
                number=int(number),
                name=name,
                state=state,
                partition=partition,
                nodes=_nodes(nodes),
                start=seconds(start),
                end=0 if limit in _NO_LIMIT else seconds(end),
                reason="" if reason == "None" else reason,
                warn_time=int(noted.get("warn_time", 0)),
                warn_signal=int(noted.get("warn_signal", 0)),
                warns_shell=noted.get("warn_shell") == "1",
                leader=int(leader) if leader.isdigit() else 0,
                array=noted.get("array", ""),
                preempted=bool(seconds(preempt_time)),
            )
        )
    return records


def parse_ending(text: str) -> Record | None:
    match = _ENDING.match(text)
    if not match:
        return None
    signal = int(match["signal"])
    # Tasks that are cancelled before they start share one record, whose task is 2**32 - 2.
    is_task = match["task"] and int(match["task"]) < 2**31
    return Record(
        id=f"{match['array']}_{match['task']}" if is_task else match["number"],
        number=int(match["number"]),
        name=match["name"],
        # The log drops the REQUEUED flag, and leaves the state beneath it.
        state="REQUEUED" if match["state"] == "PENDING" else match["state"],
        partition=match["partition"],
        nodes=_nodes(match["nodes"]),
        start=seconds(match["start"]),
        end=seconds(match["end"]),
        leader=int(match["leader"] or 0),
        exit_code=128 + (9 if signal == _OOM_MARK else signal) if signal else int(match["status"]),
    )


def submitted_id(stdout: str) -> str | None:
    """The job id in sbatch's output, plain or --parsable, whatever a site prints before it."""
    found = re.findall(r"^(?:Submitted batch job )?(\d+)(?:;\S+| on cluster \S+)?$", stdout, re.M)
    return found[-1] if found else None
