"""Mistakes that a batch script, or a wrapper around sbatch, shows without being run."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from slurmfault._base.text import decode, printable, without_escapes
from slurmfault._script import sbatch, shell
from slurmfault._signatures.catalog import built_in, topic
from slurmfault._signatures.findings import Finding, finding
from slurmfault._signatures.matcher import Evidence

_EXCERPT_LENGTH = 240
_VARIABLE = re.compile(r"\$[A-Za-z_{(0-9]")
_OPTION = re.compile(r"--?[A-Za-z]")
_PRINTERS = ("echo", "printf")
# Unusual spaces, a typographic dash that starts an option, and curly quotes.
_PASTED = re.compile(
    r"[\u00a0\u2002-\u200b\u202f\u2060\u2018\u2019\u201c\u201d]"
    r"|(?<!\S)-?[\u2010-\u2015\u2212]-?[A-Za-z]|(?<!\S)--[\w-]+[\u2010-\u2015\u2212]"
)

# For each interpreter: its name, its script's name, and flags that scripts rarely define.
_INTERPRETERS = (
    (r"julia", r".*\.jl", r"--(heap-size-hint|project|sysimage|compiled-modules|check-bounds"
     r"|startup-file|threads|procs|optimize|gcthreads)(=.*)?"),
    (r"python[\d.]*", r".*\.py", r"-u|-OO|-Xfaulthandler"),
    (r"java", r".*\.jar", r"-Xm[sx]\d.*|-Xss\d.*|-XX:.*"),
    (r"Rscript", r".*\.[Rr]", r"--(vanilla|max-ppsize=.*|no-save|no-restore)"),
    (r"node", r".*\.[cm]?js", r"--max[-_]old[-_]space[-_]size.*"),
)  # fmt: skip


def lint(content: bytes, file: str) -> tuple[Finding, ...]:
    """Return one finding for each kind of mistake, at its first line."""
    raw_lines = without_escapes(decode(content)).split("\n")
    lines = [line.removesuffix("\r") for line in raw_lines]
    script = shell.parse("\n".join(lines))
    directives = [c for c in script.comments if c.starts_line and c.text.startswith("#SBATCH")]
    first_code_line = script.first_code_line or len(lines)
    mistakes = {
        "missing-shebang": [1] if directives and not content.startswith(b"#!") else [],
        "dos-line-endings": [n for n, line in enumerate(raw_lines, 1) if line.endswith("\r")],
        "export-without-all": sorted(_exports_without_all(script, directives)),
        "lost-continuation": sorted(set(_lost_continuations(script))),
        "late-directive": [each.line for each in directives if each.line > first_code_line],
        "variable-in-directive": [e.line for e in directives if _VARIABLE.search(_options(e))],
        "misplaced-interpreter-flag": list(_misplaced_flags(script)),
        "pasted-character": sorted(set(_pasted_characters(script, directives))),
    }
    catalog = {**built_in(), **topic("script")}
    found = []
    for name, numbers in mistakes.items():
        if numbers:
            line = lines[numbers[0] - 1]
            if name == "pasted-character":  # on a screen it looks like the right one
                line = re.sub(r"[^\0-\x7f]", lambda each: f"<U+{ord(each[0]):04X}>", line)
            excerpt = printable(line.strip()[:_EXCERPT_LENGTH])
            evidence = Evidence(numbers[0], numbers[0], excerpt, len(numbers))
            found.append(finding(catalog[name], file, evidence))
    return tuple(sorted(found, key=lambda each: each.line))


def _options(directive: shell.Comment) -> str:
    """Return a directive without its trailing comment."""
    return re.split(r"[ \t]#", directive.text)[0]


def _after(program: str, words: Sequence[str]) -> Sequence[str] | None:
    for index, word in enumerate(words):
        if re.fullmatch(program, word.rpartition("/")[2]):
            return None if words[0] in _PRINTERS else words[index + 1 :]
    return None


def _export_list(words: Sequence[str]) -> list[str] | None:
    value = None
    for word, following in pairwise([*words, ""]):
        if word == "--export":
            value = following
        elif word.startswith("--export="):
            value = word.removeprefix("--export=")
    return None if value is None else value.split(",")


def _lacks_all(names: list[str] | None) -> bool:
    # A list held in a variable may well start with ALL.
    return names is not None and not any(
        name.upper() == "ALL" or name.startswith("$") or name == "PATH" for name in names
    )


def _exports_without_all(script: shell.Script, directives: list[shell.Comment]) -> Iterator[int]:
    commands = [command.argv for command in script.commands]
    steps = [step for words in commands if (step := _after("srun", words)) is not None]
    restored = ("SLURM_EXPORT_ENV", "ALL") in script.assignments or any(
        words[0] == "unset" and "SLURM_EXPORT_ENV" in words for words in commands
    )
    if not restored and any(_export_list(step) is None for step in steps):
        for directive in directives:
            words = [word for option in sbatch.directive(directive.text) for word in option.words]
            if _lacks_all(_export_list(words)):
                yield directive.line
    for command, words in zip(script.commands, commands, strict=True):
        names = _export_list(words)
        submits = _after("s(batch|run)", words) is not None or _OPTION.match(words[0])
        # The submitted script is out of sight. Sites that advise NONE also advise the remedy.
        if submits and _lacks_all(names) and names != ["NONE"]:
            yield next(word.line for word in command.words if word.text.startswith("--export"))


def _lost_continuations(script: shell.Script) -> Iterator[int]:
    for command in script.commands:
        if re.fullmatch(r"\s*\\\s+(#.*)?", command.rest_of_line):
            yield command.last_line
    ends = sorted({command.last_line for command in script.commands})
    previous_end = {end: before for before, end in pairwise(ends)}
    for command in script.commands:
        first = command.words[0]
        if _OPTION.match(first.text) and (end := previous_end.get(command.last_line)):
            yield min(end, first.line)


def _misplaced_flags(script: shell.Script) -> Iterator[int]:
    for command in script.commands:
        for interpreter, program, flag in _INTERPRETERS:
            arguments = _after(program, _after(interpreter, command.argv) or ()) or ()
            for argument, following in pairwise([*arguments, "-"]):
                # Python's -u takes no value, so `-u alice` is the script's own option.
                has_value = argument == "-u" and not following.startswith("-")
                if re.fullmatch(flag, argument) and not has_value:
                    yield command.words[0].line


def _pasted_characters(script: shell.Script, directives: list[shell.Comment]) -> Iterator[int]:
    yield from (each.line for each in directives if _PASTED.search(_options(each)))
    for command in script.commands:
        if command.words[0].text not in _PRINTERS:
            yield from (word.line for word in command.words if _PASTED.search(word.unquoted))
