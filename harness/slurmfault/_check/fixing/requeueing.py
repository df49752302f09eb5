"""Build `mitigations/requeue.sh` into a batch script."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from slurmfault import mitigations
from slurmfault._base import amounts
from slurmfault._script import editing, sbatch, shell, warning
from slurmfault._script.warning import TimeWarning

ENTRY = "requeue_on_signal"
_NOTICE = 120
_SHORTEST_NOTICE = 15
_CAN_WARN = ("HUP", "INT", "QUIT", "ABRT", "USR1", "USR2", "ALRM", "TERM", "URG", "XCPU")
# ksh runs its traps at other moments.
_SHELLS = re.compile(r"#!.*\b(ba|da|z)?sh\b")
_OWN_ID = re.compile(r"\$\{?SLURM_(JOB_?ID|ARRAY_JOB_ID)\b")


class Trap(NamedTuple):
    command: shell.Command
    action: shell.Word
    signals: Sequence[str]


@cache
def library(name: str = "requeue.sh") -> str:
    return Path(mitigations.__file__).with_name(name).read_text(encoding="utf-8")


def without_library(script: str) -> str:
    """The library's own words, such as `timeout` and USR1, say nothing about the job."""
    return script.replace(library(), "").replace(library("watchdog.sh"), "")


def runs_in(script: str) -> bool:
    """Whether the library works in the script's shell."""
    return bool(_SHELLS.match(script))


def traps_in(script: shell.Script) -> Iterator[Trap]:
    """Those that run something."""
    for command in script.commands:
        words = [word for word in command.words if word.text != "--"]
        if len(words) > 2 and words[0].text == "trap" and words[1].text not in ("", "-", "-p"):
            yield Trap(command, words[1], [warning.signal_name(word.text) for word in words[2:]])


def warning_asked_by(script: str) -> TimeWarning | None:
    values = [option.value for option in sbatch.options_of(script) if option.name == "signal"]
    return warning.parse(values[-1]) if values else None


def call_in(script: shell.Script, entry: str = ENTRY) -> shell.Command | None:
    return next((command for command in script.commands if command.argv[0] == entry), None)


def requeueable(script: str) -> str:
    """Some sites requeue only a job that asks for it, and most empty its log when they do."""
    allowed = editing.with_option(script, "--requeue", instead_of=["no-requeue"])
    return editing.with_option(allowed, "--open-mode=append")


def with_requeue(script: str, name: str, signal: str, *, has_trap: bool, pass_on: str) -> str:
    """The script in the file `name`, with the library and a call of it with these options."""
    asked = warning_asked_by(script) or TimeWarning(signal, 0)
    wanted = replace(asked, notice=asked.notice or _notice_for(script), is_for_script=True)
    if wanted.signal not in _CAN_WARN or not runs_in(script) or call_in(shell.parse(script)):
        return script
    edited = requeueable(_with_safe_requeues(script, name, signal))
    if wanted != asked:
        edited = editing.with_option(edited, f"--signal={wanted}")
    words = [ENTRY, f"--signal={wanted.signal}", f"--notice={wanted.notice}"]
    if has_trap:
        words.append("--trap")
    if pass_on:
        words.append(f"--pass-on={pass_on}")
    whole = editing.with_code(edited, f'\n{library()}\n{" ".join(words)} -- "$0" "$@"\n')
    # sbatch would no longer reach #PBS lines that follow the first command.
    return whole if sbatch.options_of(whole) == sbatch.options_of(edited) else script


def with_progress(script: str, globs: Sequence[str], entry: str = ENTRY) -> str:
    """Tell the library which files show progress. Each of `globs` is quoted for the shell."""
    call = call_in(shell.parse(script), entry)
    assert call
    end = call.words[call.argv.index("--") - 1 if "--" in call.argv else -1].span.end
    options = "".join(f" --progress={glob}" for glob in globs)
    return editing.replaced(script, [(shell.Span(end, end), options)])


def _notice_for(script: str) -> int:
    """A short job must have most of its time for work."""
    limits = [option.value for option in sbatch.options_of(script) if option.name == "time"]
    seconds = amounts.seconds("".join(limits[-1:])[:100])
    return min(_NOTICE, max(_SHORTEST_NOTICE, seconds // 4)) if seconds else _NOTICE


def _with_safe_requeues(script: str, name: str, signal: str) -> str:
    """Call `requeue_job` where the script requeues itself, or submits itself on the warning."""
    parsed = shell.parse(script)
    commands = [(command, command.span) for command in parsed.commands]
    on_warning: list[shell.Span] = []
    for trap in traps_in(parsed):
        inside = list(_commands_of(trap.action, script))
        commands += inside
        if signal in trap.signals and "EXIT" not in trap.signals:
            called = (parsed.functions.get(command.argv[0]) for command, _ in inside)
            on_warning += [trap.action.span, *filter(None, called)]

    def is_replaced(command: shell.Command, span: shell.Span) -> bool:
        if _requeues_itself(command.argv):
            return True
        is_on_warning = any(start <= span.start < end for start, end in on_warning)
        return is_on_warning and _submits_itself(command.argv, name)

    return editing.replaced(
        script, [(span, "requeue_job") for command, span in commands if is_replaced(command, span)]
    )


def _commands_of(action: shell.Word, script: str) -> Iterator[tuple[shell.Command, shell.Span]]:
    """The commands of a trap's action, each with its place in the script."""
    start, end = action.span
    if script[start] in "'\"":
        start, end = start + 1, end - 1
        if script[start - 1] in script[start:end].replace('\\"', ""):  # it is several strings
            return
    for command in shell.parse(script[start:end]).commands:
        yield command, shell.Span(start + command.span.start, start + command.span.end)


def _requeues_itself(argv: Sequence[str]) -> bool:
    is_requeue = argv[0].rpartition("/")[2] == "scontrol" and argv[1:2] == ["requeue"]
    return is_requeue and bool(_OWN_ID.search(argv[-1]))


def _submits_itself(argv: Sequence[str], name: str) -> bool:
    if argv[0].rpartition("/")[2] != "sbatch":
        return False
    options, rest = sbatch.parse([word.strip('"') for word in argv[1:]])
    names = ("$0", "${0}", name.rpartition("/")[2])
    is_same = bool(rest) and rest[0].rpartition("/")[2] in names and rest[1:] in ([], ["$@"])
    return is_same and not options
