"""The edits of a batch script that `--fix` tries. One that has no use changes nothing."""

import difflib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from slurmfault._base.files import OwnKind
from slurmfault._check.fixing import requeueing, watchdog
from slurmfault._check.kinds import HANG, INTERRUPTIONS, STRIPPED_ENV, TIME_LIMIT
from slurmfault._script import editing, shell
from slurmfault._trials.verdicts import Verdict

_FAILED, _WRONG = _BROKEN = Verdict.FAILED, Verdict.WRONG_RESULT
_HANDLES_USR1 = re.compile(r"(import|from) .*(lightning|\brequeue\b)")
# `patch` and `git apply` skip what comes before the first file's name.
_FIRST_LINE = "A patch from slurmfault check --fix, format 1. Apply it with: patch -p1\n"

AGAINST_HANGS = "requeue when the job hangs"
FILE = OwnKind("patch", rb"A patch from slurmfault check --fix, format \d")


class Edit(NamedTuple):
    title: str
    apply: Callable[[str], str]
    verdicts: Collection[Verdict]
    """Those that it may improve."""
    faults: Collection[str] = ()
    """Those that it may help against. Empty stands for all."""
    entry: str = ""
    """The function of `requeue.sh` or `watchdog.sh` that it calls, if it requeues the job."""


def edits_for(
    name: str, sources: Mapping[str, str], signs: watchdog.Signs | None = None
) -> list[Edit]:
    """In the order in which to try them. `name` is the batch script's, among the job's sources."""
    append = partial(editing.with_option, word="--open-mode=append")
    on_silence = [partial(watchdog.with_watchdog, signs=signs)] if signs else []
    return [
        Edit("allow requeueing", requeueing.requeueable, [_FAILED], INTERRUPTIONS),
        *_at_the_limit(name, sources),
        *(Edit(AGAINST_HANGS, each, [Verdict.HUNG], [HANG], watchdog.ENTRY) for each in on_silence),
        Edit("append to the log", append, [_WRONG], [*INTERRUPTIONS, TIME_LIMIT]),
        Edit("keep the environment under srun", _keep_environment, _BROKEN, [STRIPPED_ENV]),
        Edit("fail when a command fails", _fail_with_a_command, [_WRONG]),
    ]


def _at_the_limit(name: str, sources: Mapping[str, str]) -> Iterator[Edit]:
    """No edit takes a warning away from a trap or a program that may be waiting for it."""
    scripts = [shell.parse(text) for file, text in sources.items() if shell.may_be_shell(file)]
    programs = {command.argv[0] for script in scripts for command in script.commands}
    trapped = {
        s for script in scripts for trap in requeueing.traps_in(script) for s in trap.signals
    }
    code = shell.without_comment_lines("\n".join(sources.values()))
    named = re.search(r"USR[12]", code)
    handled = named[0] if named else "USR1" if _HANDLES_USR1.search(code) else ""

    asked = requeueing.warning_asked_by(sources[name])
    signal = asked.signal if asked else handled or "USR1"
    is_for_tasks = bool(asked and not asked.is_for_script and re.search(r"\bsrun\b", code))
    is_handled = handled == signal or f"SIG{signal}" in code
    is_awaited = is_for_tasks or bool(asked and ("exec" in programs or is_handled))
    has_trap = signal in trapped

    def edit(title: str, pass_on: str = "") -> Edit:
        options = {"name": name, "signal": signal, "has_trap": has_trap, "pass_on": pass_on}
        apply = partial(requeueing.with_requeue, **options)  # type: ignore[arg-type]
        return Edit(
            f"{title}requeue at the time limit", apply, _BROKEN, [TIME_LIMIT], requeueing.ENTRY
        )

    passing = edit("pass the warning on, and ", signal if is_awaited else handled or "TERM")
    plain = edit("run the script's trap, and " if has_trap else "")
    if is_for_tasks or (is_awaited and not has_trap):
        yield passing
    elif (has_trap and "wait" in programs) or not (has_trap or handled):
        yield from (plain, passing)  # a trap runs during `wait`, but not during a command
    else:
        yield from (passing, plain)


def _fail_with_a_command(script: str) -> str:
    settings = [
        c.argv for c in shell.parse(script).commands if c.argv[0] == "set" and c.is_top_level
    ]
    words = [word for argv in settings for word in argv]
    exits = "errexit" in words or any(re.fullmatch(r"-\w*e\w*", word) for word in words)
    if not re.match(r"#!.*\b(ba|z|k)sh\b", script):  # sh may have no pipefail
        return script if exits else editing.with_code(script, "set -e")
    is_set = exits and "pipefail" in words
    return script if is_set else editing.with_code(script, "set -eo pipefail")


def _keep_environment(script: str) -> str:
    return editing.with_code(script, "export PATH SLURM_EXPORT_ENV=ALL")


def patch(name: str, before: str, after: str) -> str:
    """For `patch -p1`."""
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    end = "\t" if " " in name else ""
    lines = difflib.unified_diff(old, new, f"a/{name}{end}", f"b/{name}{end}")
    return _FIRST_LINE + "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
