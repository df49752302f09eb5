"""Mistakes that a batch script, or a wrapper around sbatch, shows without being run."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from slurmfault._base.text import printable, without_escapes
from slurmfault._signatures.catalog import built_in, topic
from slurmfault._signatures.cleanup import plain
from slurmfault._signatures.findings import Finding, finding
from slurmfault._signatures.matcher import Evidence

_EXCERPT_LENGTH = 240
_DIRECTIVE = re.compile(r"#SBATCH\s")
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*\\?['\"]?([A-Za-z_]\w*)")
_VARIABLE = re.compile(r"\$[A-Za-z_{(0-9]")
_OPTION = re.compile(r"\s*--?[A-Za-z](?![^\s(]*\))")  # not the `-h)` or `-h|--help)` of a case
_SEPARATORS = {";", "&", "&&", "||", "|", "(", ")"}

# For each interpreter: its name, its script's name, and flags that scripts rarely define.
_INTERPRETERS = (
    (r"julia", r".*\.jl", r"--(heap-size-hint|project|sysimage|compiled-modules|check-bounds"
     r"|startup-file|threads|procs|optimize|gcthreads)(=.*)?"),
    (r"python[\d.]*", r".*\.py", r"-u|-OO|-Xfaulthandler"),
    (r"java", r".*\.jar", r"-Xm[sx]\d.*|-Xss\d.*|-XX:.*"),
    (r"Rscript", r".*\.[Rr]", r"--(vanilla|max-ppsize=.*|no-save|no-restore)"),
    (r"node", r".*\.[cm]?js", r"--max[-_]old[-_]space[-_]size.*"),
)  # fmt: skip


@dataclass(frozen=True)
class _Statement:
    """A comment, or a command with its continuation lines. `first` and `last` count from 1."""

    first: int
    last: int
    text: str

    @property
    def is_directive(self) -> bool:
        return bool(_DIRECTIVE.match(self.text))

    @property
    def is_code(self) -> bool:
        return not self.text.lstrip().startswith("#")

    @cached_property
    def commands(self) -> list[list[str]]:
        """The words of each simple command, or of the directive."""
        text = self.text.removeprefix("#") if self.is_directive else self.text
        lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:
            words = text.split()
        commands: list[list[str]] = [[]]
        for word in words:
            if word in _SEPARATORS:
                commands.append([])
            else:
                commands[-1].append(word)
        return commands


def lint(content: bytes, file: str) -> tuple[Finding, ...]:
    """Return one finding for each kind of mistake, at its first line."""
    lines = [plain(line).removesuffix("\r") for line in without_escapes(content).split(b"\n")]
    statements = list(_statements(lines))
    has_directives = any(statement.is_directive for statement in statements)
    raw_lines = enumerate(content.split(b"\n"), 1)
    mistakes = {
        "missing-shebang": [1] if has_directives and not content.startswith(b"#!") else [],
        "dos-line-endings": [number for number, line in raw_lines if line.endswith(b"\r")],
        "export-without-all": list(_exports_without_all(statements, lines)),
        "lost-continuation": list(_lost_continuations(statements)),
        "late-directive": list(_late_directives(statements)),
        "variable-in-directive": list(_variables_in_directives(statements)),
        "misplaced-interpreter-flag": list(_misplaced_flags(statements)),
    }
    catalog = {**built_in(), **topic("script")}
    found = []
    for name, numbers in mistakes.items():
        if numbers:
            excerpt = printable(lines[numbers[0] - 1].strip()[:_EXCERPT_LENGTH])
            evidence = Evidence(numbers[0], numbers[0], excerpt, len(numbers))
            found.append(finding(catalog[name], file, evidence))
    return tuple(sorted(found, key=lambda each: each.line))


def _statements(lines: Sequence[str]) -> Iterator[_Statement]:
    """Skip blank lines and here-documents, and join what the shell would join."""
    numbered = enumerate(lines, 1)
    for first, text in numbered:
        text = text.removeprefix("\ufeff")
        if not text.strip():
            continue
        last = first
        if not text.lstrip().startswith("#"):
            unclosed = _still_open(text, "")
            pieces = [text]
            while unclosed or pieces[-1].endswith("\\"):
                if (following := next(numbered, None)) is None:
                    break
                last, piece = following
                pieces[-1] = pieces[-1].removesuffix("\\")
                pieces.append(piece)
                unclosed = _still_open(piece, unclosed)
                if not unclosed and piece.lstrip().startswith("#"):
                    break
            text = " ".join(pieces)
            if here := _HERE_DOCUMENT.search(text):
                next((line for _, line in numbered if line.strip() == here[1]), None)
        yield _Statement(first, last, text)


def _still_open(line: str, closer: str) -> str:
    """Return the quote or array bracket that this line leaves open, given the one it began in."""
    for match in re.finditer(r"\\.|['\")]|=\(|(?<!\S)#", line):
        token = match[0]
        if closer:
            closer = "" if token == closer else closer
        elif token == "#":
            break
        else:
            closer = {"'": "'", '"': '"', "=(": ")"}.get(token, "")
    return closer


def _after(program: str, words: Sequence[str]) -> Sequence[str] | None:
    for index, word in enumerate(words):
        if re.fullmatch(program, word.rpartition("/")[2]):
            return None if words[0] in ("echo", "printf") else words[index + 1 :]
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


def _exports_without_all(statements: Sequence[_Statement], lines: Sequence[str]) -> Iterator[int]:
    commands = [(statement, words) for statement in statements for words in statement.commands]
    steps = [step for _, words in commands if (step := _after("srun", words)) is not None]
    restored = any(re.search(r"SLURM_EXPORT_ENV=['\"]?ALL|unset SLURM_EXPORT_ENV", statement.text)
                   for statement in statements if statement.is_code)  # fmt: skip
    exposed = not restored and any(_export_list(step) is None for step in steps)
    for statement, words in commands:
        names = _export_list(words)
        if not _lacks_all(names):
            continue
        if statement.is_directive:
            harmful = exposed
        else:
            # The submitted script is out of sight. Sites that advise NONE also advise the remedy.
            submits = _after("s(batch|run)", words) is not None or _OPTION.match(statement.text)
            harmful = bool(submits) and names != ["NONE"]
        if harmful:
            span = range(statement.first, statement.last + 1)
            yield next((n for n in span if "--export" in lines[n - 1]), statement.first)


def _lost_continuations(statements: Sequence[_Statement]) -> Iterator[int]:
    code = [statement for statement in statements if statement.is_code]
    for statement, following in pairwise([*code, None]):
        assert statement is not None
        if re.search(r"(?<!\\)\\\s+(#.*)?$", statement.text) or (
            following is not None and _OPTION.match(following.text)
        ):
            yield statement.last


def _late_directives(statements: Sequence[_Statement]) -> Iterator[int]:
    started = False
    for statement in statements:
        started = started or statement.is_code
        if started and statement.is_directive:
            yield statement.first


def _variables_in_directives(statements: Sequence[_Statement]) -> Iterator[int]:
    for statement in statements:
        if statement.is_directive and _VARIABLE.search(re.split(r"\s#", statement.text)[0]):
            yield statement.first


def _misplaced_flags(statements: Sequence[_Statement]) -> Iterator[int]:
    for statement in statements:
        for words in statement.commands:
            for interpreter, script, flag in _INTERPRETERS:
                arguments = _after(script, _after(interpreter, words) or ()) or ()
                for argument, following in pairwise([*arguments, "-"]):
                    # Python's -u takes no value, so `-u alice` is the script's own option.
                    has_value = argument == "-u" and following[:1] not in "-<>12"
                    if re.fullmatch(flag, argument) and not has_value:
                        yield statement.first
