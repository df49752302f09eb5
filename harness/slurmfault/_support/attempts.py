"""One run of a job or of an array's task, from accounting's rows or the controller's record."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from slurmfault._base import amounts
from slurmfault._slurm.records import FINAL_STATES, array_indices

#: Releases add to these, so only those that `sacct --helpformat` knows are asked for.
SACCT_FIELDS = (
    *("JobID", "JobIDRaw", "JobName", "User", "State", "ExitCode", "Partition", "NodeList"),
    *("FailedNode", "Submit", "Start", "End", "Elapsed", "Timelimit", "ReqMem", "MaxRSS"),
    *("AllocCPUS", "NNodes", "WorkDir", "StdOut", "StdErr", "SubmitLine"),
)
_NOTHING = ("", "(null)", "None", "None assigned", "N/A", "Unknown")
# scontrol gives each of these the rest of its line.
_TO_THE_END = "JobName|Command|WorkDir|StdErr|StdIn|StdOut|Comment|AdminComment|SubmitLine"
_SETTING = re.compile(rf"(?<!\S)(?:({_TO_THE_END})=(.*)|([\w:/]+)=(\S*))")


@dataclass(frozen=True)
class Step:
    id: str
    state: str
    most_memory: int | None


@dataclass(frozen=True, kw_only=True)
class Attempt:
    id: str
    """As users write it: "7", "7_2" for an array's task, or "7+1" for a part."""
    number: str = ""
    """The plain id, which %j stands for."""
    name: str = ""
    user: str = ""
    state: str
    cancelled_by: str = ""
    exit: str = "0:0"
    """The exit status, and the signal."""
    reason: str = ""
    partition: str = ""
    nodes: str = ""
    failed_node: str = ""
    submitted: int = 0
    start: int = 0
    """Or for a pending job, when Slurm expects that."""
    end: int = 0
    elapsed: int | None = None
    time_limit: int | None = None
    memory: int | None = None
    """On each node."""
    folder: str = ""
    logs: tuple[str, ...] = ()
    """Where Slurm says that they are, perhaps with patterns such as %j."""
    script: str = ""
    submit_line: str = ""
    restarts: int = 0
    steps: tuple[Step, ...] = ()

    @property
    def status(self) -> int:
        """As a shell would give it."""
        status, signal = map(int, self.exit.split(":"))
        return 128 + signal if signal else status

    @property
    def has_ended(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def has_run(self) -> bool:
        return bool(self.nodes) and self.state != "PENDING"

    def as_slurm_says(self) -> str:
        """A line for it, and one for each step that ran out of memory."""
        state = f"{self.state} by {self.cancelled_by}" if self.cancelled_by else self.state
        own = f"JobId={self.id} JobState={state} ExitCode={self.exit}"
        steps = (f"StepId={s.id} State={s.state}" for s in self.steps if s.state == "OUT_OF_MEMORY")
        return "\n".join([*steps, own + f" Reason={self.reason}" * bool(self.reason)])


def _values(raw: Mapping[str, str]) -> dict[str, str]:
    return {key: value.strip() for key, value in raw.items() if value.strip() not in _NOTHING}


def _number(text: str | None) -> int:
    return int(text) if text and text.isdigit() else 0


def _each_task(job_id: str) -> list[str]:
    """Tasks that have not started share one record."""
    array, _, tasks = job_id.partition("_")
    return [f"{array}_{index}" for index in array_indices(tasks)] if tasks else [job_id]


def _exit(text: str | None) -> str:
    return text if text and re.fullmatch(r"\d+:\d+", text) else "0:0"


def _memory_of_a_node(asked: str, cpus: int, nodes: int) -> int | None:
    """Before Slurm 21.08 it ends in c for each CPU or n for each node. Since then it is the sum."""
    if not (size := amounts.size(asked)):
        return None
    return size if asked.endswith("n") else size * (cpus if asked.endswith("c") else 1) // nodes


def of_accounting(rows: Iterable[Mapping[str, str]]) -> list[Attempt]:
    """Each job's row is followed by those of its steps."""
    attempts: list[Attempt] = []
    for row in map(_values, rows):
        state, *by = row.get("State", "UNKNOWN").split()
        job_id, _, step = row.get("JobID", "").partition(".")
        if not step:
            first = _of_a_row(row, state, "".join(by[1:]))
            attempts += [replace(first, id=each) for each in _each_task(job_id)]
        elif attempts:
            peak = amounts.size(row.get("MaxRSS", ""), "")
            found = Step(row["JobID"], state, peak)
            attempts[-1] = replace(attempts[-1], steps=(*attempts[-1].steps, found))
    return attempts


def _of_a_row(row: Mapping[str, str], state: str, cancelled_by: str) -> Attempt:
    cpus, nodes = (_number(row.get(key)) or 1 for key in ("AllocCPUS", "NNodes"))
    return Attempt(
        id="",
        number=row.get("JobIDRaw", ""),
        name=row.get("JobName", ""),
        user=row.get("User", ""),
        state=state,
        cancelled_by=cancelled_by,
        exit=_exit(row.get("ExitCode")),
        partition=row.get("Partition", ""),
        nodes=row.get("NodeList", ""),
        failed_node=row.get("FailedNode", ""),
        submitted=_number(row.get("Submit")),
        start=_number(row.get("Start")),
        end=_number(row.get("End")),
        elapsed=amounts.seconds(row.get("Elapsed", "")),
        time_limit=amounts.seconds(row.get("Timelimit", "")),
        memory=_memory_of_a_node(row.get("ReqMem", ""), cpus, nodes),
        folder=row.get("WorkDir", ""),
        logs=tuple(row[key] for key in ("StdOut", "StdErr") if key in row),
        submit_line=row.get("SubmitLine", ""),
    )


def settings_in(text: str) -> dict[str, str]:
    """Of one record of `scontrol show`."""
    pairs = [(m[1] or m[3], m[2] or m[4] or "") for m in _SETTING.finditer(text)]
    return _values(dict(reversed(pairs)))


def of_the_controller(text: str) -> Iterator[Attempt]:
    for record in map(settings_in, re.split(r"^(?=JobId=)", text, flags=re.MULTILINE)):
        if "JobState" not in record:
            continue
        job_id = record["JobId"]
        if "ArrayTaskId" in record:
            job_id = f"{record['ArrayJobId']}_{record['ArrayTaskId']}"
        elif "HetJobOffset" in record:
            job_id = f"{record['HetJobId']}+{record['HetJobOffset']}"
        first = _of_a_record(record)
        yield from (replace(first, id=each) for each in _each_task(job_id))


def _of_a_record(record: Mapping[str, str]) -> Attempt:
    cpus, nodes = (_number(record.get(key)) or 1 for key in ("NumCPUs", "NumNodes"))
    asked = record.get("MinMemoryNode", "") + "n"
    asked = record["MinMemoryCPU"] + "c" if "MinMemoryCPU" in record else asked
    return Attempt(
        id="",
        number=record["JobId"],
        name=record.get("JobName", ""),
        user=record.get("UserId", "").partition("(")[0],
        state=record["JobState"],
        exit=_exit(record.get("ExitCode")),
        reason=record.get("Reason", ""),
        partition=record.get("Partition", ""),
        nodes=record.get("NodeList", ""),
        submitted=_number(record.get("SubmitTime")),
        start=_number(record.get("StartTime")),
        end=_number(record.get("EndTime")),
        elapsed=amounts.seconds(record.get("RunTime", "")),
        time_limit=amounts.seconds(record.get("TimeLimit", "")),
        memory=_memory_of_a_node(asked, cpus, nodes),
        folder=record.get("WorkDir", ""),
        logs=tuple(record[key] for key in ("StdOut", "StdErr") if key in record),
        script=record.get("Command", "") if record.get("BatchFlag") != "0" else "",
        restarts=_number(record.get("Restarts")),
    )


def by_task(accounted: Iterable[Attempt], current: Iterable[Attempt]) -> dict[str, list[Attempt]]:
    """Each task's attempts, oldest first. Accounting can lag behind the controller."""
    tasks: dict[str, list[Attempt]] = {}
    for attempt in sorted(accounted, key=lambda attempt: attempt.submitted):
        tasks.setdefault(attempt.id, []).append(attempt)
    for now in current:
        known = tasks.setdefault(now.id, [])
        is_over = known and (known[-1].has_ended or known[-1].state == "REQUEUED")
        if known and not (is_over and len(known) <= now.restarts):
            known.append(_joined(known.pop(), now))
        else:
            known.append(now)
    # Slurm's ids come round again, and accounting keeps the earlier owners.
    return {
        task: [each for each in attempts if each.user == attempts[-1].user]
        for task, attempts in sorted(
            tasks.items(), key=lambda t: [*map(int, re.findall(r"\d+", t[0]))]
        )
    }


def _joined(accounted: Attempt, now: Attempt) -> Attempt:
    only_there = ("cancelled_by", "failed_node", "submit_line", "steps")
    joined = replace(now, **{name: getattr(accounted, name) for name in only_there})
    if now.state == "COMPLETING" and accounted.has_ended:
        return replace(joined, state=accounted.state, exit=accounted.exit)
    return joined
