"""The edits of a batch script that `--fix` tries. One that has no use changes nothing."""

import difflib
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from slurmfault._script import sbatch

_INTERRUPTIONS = ("preempt", "node-loss", "kill-mid-write")
_NO_REQUEUE = re.compile(r"(?m)^(#SBATCH\b.*?--)no-requeue\b")


def _split(script: str) -> tuple[str, str]:
    """The lines that sbatch reads, and those from the first command on."""
    first = re.search(r"(?m)^[ \t]*[^#\s]", script)
    end = first.start() if first else len(script)
    return script[:end], script[end:]


def _options(script: str) -> dict[str, str]:
    return {option.name: option.value for option in sbatch.options_of(script)}


def _with_directive(script: str, option: str) -> str:
    directives = re.finditer(r"(?m)^#(SBATCH|!).*\n", _split(script)[0])
    end = max((found.end() for found in directives), default=0)
    return f"{script[:end]}#SBATCH {option}\n{script[end:]}"


def _with_command(script: str, command: str) -> str:
    header, body = _split(script)
    return f"{header}{command}\n{body}"


def _allow_requeue(script: str) -> str:
    script = _NO_REQUEUE.sub(r"\1requeue", script)
    return script if "requeue" in _options(script) else _with_directive(script, "--requeue")


def _append_to_log(script: str) -> str:
    is_set = _options(script).get("open-mode") == "append"
    return script if is_set else _with_directive(script, "--open-mode=append")


def _requeue_at_the_limit(script: str) -> str:
    script = _NO_REQUEUE.sub(r"\1requeue", script)
    warning = re.fullmatch(r"(B:)?(?:SIG)?(\w+)(@\d+)?", _options(script).get("signal", ""))
    if warning and not warning[1]:  # the tasks get it, and the script would take it from them
        return script
    if not warning:
        script = _with_directive(script, "--signal=B:USR1@120")
    signal = warning[2] if warning else "USR1"
    traps = re.finditer(rf"(?m)^trap\b.*\b(SIG)?{signal}\b.*\n", script)
    if end := max((found.end() for found in traps), default=0):
        before, work = script[:end], script[end:]
    else:
        before, work = _split(script)
        before += f"trap 'scontrol requeue \"$SLURM_JOB_ID\"' {signal}\n"
    note = "# A shell runs its trap during `wait`, but not during a command."
    return f"{before}{note}\n(\n{work.rstrip()}\n) &\nwait $!\n"


def _fail_with_a_command(script: str) -> str:
    has_pipefail = re.match(r"#!.*\b(ba|z|k)sh\b", script)
    command = "set -eo pipefail" if has_pipefail else "set -e"
    return (
        script
        if re.search(r"(?m)^set -\w*e\w*o pipefail", script)
        else _with_command(script, command)
    )


def _keep_environment(script: str) -> str:
    return _with_command(script, "export PATH SLURM_EXPORT_ENV=ALL")


class Edit(NamedTuple):
    title: str
    apply: Callable[[str], str]
    verdicts: Collection[str]
    """Those that it may improve."""
    faults: Collection[str] = ()
    """Those that it may help against. Empty stands for all."""
    must_survive: bool = False
    """A job that starts over at each time limit would never end."""


EDITS = (
    Edit("allow requeueing", _allow_requeue, ["failed"], _INTERRUPTIONS),
    Edit("requeue at the time limit", _requeue_at_the_limit, ["failed"], ["time-limit"], True),
    Edit("append to the log", _append_to_log, ["wrong-result"], [*_INTERRUPTIONS, "time-limit"]),
    Edit(
        "keep the environment under srun",
        _keep_environment,
        ["failed", "wrong-result"],
        ["stripped-env"],
    ),
    Edit("fail when a command fails", _fail_with_a_command, ["wrong-result"]),
)


def patch(name: str, before: str, after: str) -> str:
    """For `patch -p1`."""
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    end = "\t" * (" " in name)
    lines = difflib.unified_diff(old, new, f"a/{name}{end}", f"b/{name}{end}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
