"""Change a batch script at the places that its readers found."""

import re
from collections.abc import Collection, Iterable
from itertools import takewhile

from slurmfault._script import sbatch, shell

# A directive that is commented out must still work if it is put back.
_STAYS_ON_TOP = re.compile(r"#!|[#\s]*(SBATCH|SLURM|PBS|BSUB)")


def replaced(script: str, changes: Iterable[tuple[shell.Span, str]]) -> str:
    """The spans must not overlap."""
    for span, text in sorted(set(changes), reverse=True):
        script = script[: span.start] + text + script[span.end :]
    return script


def with_code(script: str, code: str, after: shell.Command | None = None) -> str:
    """Put lines below the directives, or else below a command at the top level."""
    lines = _lines(script)
    header = enumerate(lines[: sbatch.header_length(lines)], 1)
    top = max((number for number, line in header if _STAYS_ON_TOP.match(line)), default=0)
    index = after.last_line if after else top
    return "".join([*lines[:index], f"{code}\n", *lines[index:]])


def with_option(script: str, word: str, instead_of: Collection[str] = ()) -> str:
    """Give sbatch an option such as `--open-mode=append`, in place of any other of its name."""
    (wanted,), _ = sbatch.parse([word])
    names = {wanted.name, *instead_of}
    given = [each[:2] for each in sbatch.options_of(script) if each.name in names]
    if given == [wanted[:2]]:
        return script
    lines = _lines(script)
    header = lines[: sbatch.header_length(lines)]
    # The batch script of a heterogeneous job runs in its first part.
    first_part = takewhile(lambda line: not sbatch.starts_a_part(line), header)
    own = [n for n, line in enumerate(first_part) if line.startswith(("#!", *sbatch.PREFIXES))]
    lines[: len(header)] = [_without(names, line) for line in header]
    lines.insert(max(own, default=-1) + 1, f"#SBATCH {word}\n")
    return "".join(lines)


def is_heterogeneous(script: str) -> bool:
    return any(map(sbatch.starts_a_part, _lines(script)))


def _lines(script: str) -> list[str]:
    """Each ends with a line feed, which alone ends a line for the shell."""
    return [f"{line}\n" for line in script.removesuffix("\n").split("\n")]


def _without(names: Collection[str], line: str) -> str:
    options = sbatch.directive(line)
    kept = [option for option in options if option.name not in names]
    if kept == options:
        return line
    comment = sbatch.comment_of(line)
    if not kept:
        return comment.lstrip()
    return " ".join(["#SBATCH", *(_quoted(w) for option in kept for w in option.words)]) + comment


def _quoted(word: str) -> str:
    if word and not any(each.isspace() or each in "#'\"\\" for each in word):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'
