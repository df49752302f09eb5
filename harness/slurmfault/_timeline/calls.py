"""Calls that a host holds until the harness answers, and the patterns that select them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from slurmfault._hosts.host import Host, Message

FILE_OPERATIONS = (
    "open",
    "read",
    "write",
    "close",
    "fsync",
    "stat",
    "rename",
    "unlink",
    "mkdir",
    "rmdir",
    "listdir",
    "truncate",
    "utime",
    "chmod",
    "link",
    "symlink",
    "lock",
)
COMMANDS = (
    "sacct",
    "sacctmgr",
    "salloc",
    "sbatch",
    "scancel",
    "scontrol",
    "sinfo",
    "squeue",
    "srun",
    "sstat",
)


@dataclass
class Call:
    """An operation on the shared filesystem, or a run of one of Slurm's commands."""

    host: Host
    details: Message
    """As the agent reported it."""
    verdict: Message = field(default_factory=dict)
    answered: bool = False

    @property
    def op(self) -> str:
        return str(self.details["op"])

    @property
    def path(self) -> str:
        return str(self.details.get("path") or "")

    @property
    def job(self) -> int | None:
        """The plain id of the job that made the call."""
        return self.details.get("job")

    @property
    def is_command(self) -> bool:
        return bool(self.details["event"] == "command")

    @property
    def is_done(self) -> bool:
        """Whether the operation has happened, and only its return is held."""
        return bool(self.details["phase"] == "after")

    @property
    def opens_log(self) -> bool:
        opener = self.details.get("comm")
        return self.op == "open" and self.details["writing"] and opener in LOG_OPENS.callers

    @property
    def is_log(self) -> bool:
        return bool(self.details.get("log")) or self.opens_log

    def __str__(self) -> str:
        return f"{self.op} {self.path}".strip()

    def answer(self) -> None:
        if self.answered:
            return
        self.answered = True
        number = self.details["call"]
        if self.is_command:
            self.host.ask("answer_command", call=number, verdict=self.verdict)
        else:
            self.host.tell("answer_file", answer={"call": number, "errno": 0, **self.verdict})


def glob_pattern(glob: str) -> str:
    """A regular expression for absolute paths. A relative glob matches at any depth."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pattern = "" if glob.startswith("/") else "(?:.*/)?"
    for part in re.findall(r"\*\*/|\*\*|\[!?[^]!][^]]*\]|.", glob.removeprefix("./"), re.DOTALL):
        if part.startswith("[") and len(part) > 1:
            members = re.escape(part[1:-1].removeprefix("!")).replace(r"\-", "-")
            pattern += f"[{'^' if part[1] == '!' else ''}{members}]"
        else:
            pattern += wildcards.get(part) or re.escape(part)
    return f"(?s:{pattern})"


def glob_matches(glob: str, path: str) -> bool:
    return bool(re.fullmatch(glob_pattern(glob), path))


@dataclass(frozen=True, kw_only=True)
class FileWatch:
    """Selects file operations. Hosts hold what it selects; `matches` tells whose a call is."""

    ops: Sequence[str] = FILE_OPERATIONS
    glob: str | None = None
    host: str | None = None
    log: bool | None = None
    callers: Sequence[str] = ()
    contains: str | None = None

    def matches(self, call: Call) -> bool:
        if call.is_command or call.op not in self.ops or self.host not in (None, call.host.name):
            return False
        if self.log not in (None, call.is_log) or call.is_done != (self.contains is not None):
            return False
        paths = (call.path, call.details.get("target") or "")
        return self.glob is None or any(glob_matches(self.glob, p) for p in paths if p)

    def for_agent(self) -> Message:
        fields: dict[str, Any] = {
            "ops": list(self.ops),
            "path": self.glob and glob_pattern(self.glob),
            "log": self.log,
            "contains": self.contains,
        }
        if self.callers:
            fields |= {"callers": list(self.callers), "writing": True}
        return {key: value for key, value in fields.items() if value is not None}


@dataclass(frozen=True)
class CommandWatch:
    command: str
    after: bool = False

    def matches(self, call: Call) -> bool:
        return call.is_command and call.op == self.command and call.is_done == self.after


Watch = FileWatch | CommandWatch

# A job's logs are whatever Slurm opens for writing on its behalf.
LOG_OPENS = FileWatch(ops=("open",), callers=("slurmstepd", "srun"))
