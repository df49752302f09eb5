"""The edits of a batch script that `--fix` tries. One that has no use changes nothing."""

import difflib
import re
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from slurmfault._script import sbatch

_INTERRUPTIONS = ("preempt", "node-loss", "kill-mid-write")
_NOTICE = 120
_HANDLES_USR1 = re.compile(r"(import|from) .*(lightning|\brequeue\b)")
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


def _warning(script: str) -> re.Match[str] | None:
    return re.fullmatch(r"(B:)?(?:SIG)?(\w+)(@\d+)?", _options(script).get("signal", ""))


def _uses_srun(script: str) -> bool:
    return bool(re.search(r"(?m)^[^#\n]*\bsrun\b", script))


def _ask_for_a_warning(script: str, signal: str) -> str:
    """For a program that saves and requeues by itself, as Lightning does."""
    would_arrive = re.search(r"(?m)^[^#\n]*\b(srun|exec|trap)\b", script)
    if _warning(script) or not would_arrive:
        return script
    target = "" if _uses_srun(script) and not _trap_on(signal, script) else "B:"
    return _with_directive(
        _NO_REQUEUE.sub(r"\1requeue", script), f"--signal={target}{signal}@{_NOTICE}"
    )


def _trap_on(signal: str, script: str) -> re.Match[str] | None:
    pattern = r"""(?m)^trap +(?P<quote>['"]?)(?P<action>.+?)(?P=quote)(?P<signals>( +\w+)+)\s*?$"""
    traps = re.finditer(pattern, script)
    named = [trap for trap in traps if re.search(rf" (SIG)?{signal}\b", trap["signals"])]
    return named[-1] if named else None


def _requeue_at_the_limit(script: str, passed_on: str = "") -> str:
    """`passed_on` is the signal that tells the program to save and exit first, if any."""
    asked = _warning(script)
    if asked and not (asked[1] or passed_on):  # the script would take it from the tasks
        return script
    warning = asked[2] if asked else "USR1"
    script = _NO_REQUEUE.sub(r"\1requeue", script)
    if not asked:
        script = _with_directive(script, f"--signal=B:{warning}@{_NOTICE}")
    elif not asked[1]:
        script = re.sub(r"(?m)^(#SBATCH\b.*--signal[= ]+['\"]?)", r"\1B:", script)
    function = first = stop = ""
    if passed_on:
        # srun takes a SIGTERM as an order to kill its tasks, so Slurm has to deliver it.
        tell = (
            f'scancel --signal={passed_on} "$SLURM_JOB_ID"'
            if _uses_srun(script)
            else f"pkill -{passed_on} -P $!"
        )
        function = f"stop_work() {{ kill -{passed_on} $!; {tell}; wait $!; }}\n"
        first, stop = "stop_work; ", f"trap exit {passed_on}\n"
    if trap := _trap_on(warning, script):
        quote = trap["quote"] or "'" * bool(first)
        line = f"trap {quote}{first}{trap['action']}{quote}{trap['signals']}"
        before, work = script[: trap.start()], script[trap.end() + 1 :]
    else:
        line = f"trap '{first}scontrol requeue \"$SLURM_JOB_ID\"' {warning}"
        before, work = _split(script)
    if passed_on:  # the shell has to stay, to tell the program
        work = re.sub(r"(?m)^([ \t]*)exec +(?![\d<>&-])", r"\1", work)
    note = "# A shell runs its trap during `wait`, but not during a command."
    return f"{before}{function}{line}\n{note}\n(\n{stop}{work.rstrip()}\n) &\nwait $!\n"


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


APPEND = Edit(
    "append to the log", _append_to_log, ["wrong-result"], [*_INTERRUPTIONS, "time-limit"]
)


def edits_for(source: str) -> list[Edit]:
    """In the order in which to try them. `source` is the text of the job's scripts and programs."""
    handled = re.search(r"USR[12]", source)
    signal = handled[0] if handled else "USR1" * bool(_HANDLES_USR1.search(source))
    at_the_limit: dict[str, Callable[[str], str]] = {
        "requeue at the time limit": _requeue_at_the_limit,
        "pass the warning on, and requeue at the time limit": partial(
            _requeue_at_the_limit, passed_on=signal or "TERM"
        ),
    }
    if signal:  # a program that expects a warning should get it
        ask = {"ask for a warning of the time limit": partial(_ask_for_a_warning, signal=signal)}
        at_the_limit = ask | dict(reversed(at_the_limit.items()))
    broken = ["failed", "wrong-result"]
    return [
        Edit("allow requeueing", _allow_requeue, ["failed"], _INTERRUPTIONS),
        *(Edit(*each, broken, ["time-limit"], must_survive=True) for each in at_the_limit.items()),
        APPEND,
        Edit("keep the environment under srun", _keep_environment, broken, ["stripped-env"]),
        Edit("fail when a command fails", _fail_with_a_command, ["wrong-result"]),
    ]


def patch(name: str, before: str, after: str) -> str:
    """For `patch -p1`."""
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    end = "\t" * (" " in name)
    lines = difflib.unified_diff(old, new, f"a/{name}{end}", f"b/{name}{end}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
