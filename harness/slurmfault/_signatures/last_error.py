"""The last error that a program printed by itself, for a log whose cause is not the cluster."""

import re
from dataclasses import dataclass

from slurmfault._base.text import printable
from slurmfault._signatures.cleanup import message_of
from slurmfault._signatures.search import Window

_EXCERPT_LENGTH = 240
# A program that goes on for longer than this after an error has survived it.
_MOST_ROWS_AFTER = 120

# In order of preference: what the program said, then what its launcher said of it.
_ERRORS = (
    re.compile(
        r"""(?:\[?\d[\d:.,/T\ -]*\]?\ )?(?:                         # a rank or a time
            (?:[\w$]+\.)*\w*(?:Error|Exception)(?::\ ?\S|$)      # Python, Java
          | Exception\ in\ thread\ " | Caused\ by:\ \S
          | \w+(?:Error|Exception)(?::$|\ in\ (?:rule|file|line)\ )          # Snakemake
          | Error(?:\ in\ |\ using\ |:\ ) | ERROR:\ ?\S | FATAL:\ ?\S  # R, MATLAB, Julia
          | Unrecognized\ function\ or\ variable | Undefined\ function\ | Index\ exceeds\ the
          | ERROR\ on\ proc\ \d+: | (?:ERROR\ )?STOP\ (?!0\b)\S | Error\ termination\ via
          | (?i:fatal\ error|fortran\ runtime\ error)\b | forrtl:\ severe | panic:\ | what\(\):
          | thread\ '.*'.*\ panicked\ at | .*\bAssertion\ .*\ failed
          | (?!s(?:run|batch|alloc):|slurmstepd)[\w./+-]+(?::\d+)*:\ (?:fatal\ )?error:[ ]
          | \S+:\ line\ \d+:\ \S | \S+:\ can't\ open\ file
          | (?:free|malloc|realloc|munmap_chunk)\(\):\ \w | double\ free\ or | corrupted\ size
          | .*(?:Memory\ access\ fault\ by\ GPU|aborting\ with\ error\ :\ HSA)
        )""",
        re.VERBOSE,
    ),
    re.compile(
        r"""srun:\ error:\ \S+:\ tasks?\ [\d,-]+:\ (?:Exited|Aborted) | Execution\ halted
          | make.*:\ \*\*\*\  | .*(?:MPI_ABORT\ was|called\ MPI_Abort|::Abort|CUDA\ error)
          | .*(?:non-zero\ exit\ (?:status|code)|failed\ with\ exit.code|error\ exit\ status)
          | .*(?:Program\ received\ signal|\]\ Signal:\ \w|because\ a\ job\ execution\ failed)
          | Aborted\b""",
        re.VERBOSE,
    ),
)
# Programs log such lines and carry on, so one counts only at the very end.
_LOGGED_ERROR = re.compile(r"(?:\S+ ){0,5}?\W{0,2}(?:ERROR|FATAL|CRITICAL)\b(?! ?[:=] ?0)")
_MOST_ROWS_AFTER_LOGGED = 10
_ONLY_PASSES_IT_ON = re.compile(
    r"ChildFailedError|CalledProcessError|torch\.distributed\.elastic|LD_PRELOAD|\bignored\b"
    r"|^Error in (rule|group) |^Error in \S+ \(line \d+\)$|^WorkflowError|^RuleException"
)
# The message is on the next row: in R, in MATLAB and in Snakemake.
_GOES_ON = re.compile(r"Error (in .*:|using \S+( \(line \d+\))?)$|\w+(Error|Exception)( in .*)?:$")
_OF_NEXTFLOW = re.compile(r"Process `.*` terminated |Missing output file\(s\) |Process exceeded ")


@dataclass(frozen=True, kw_only=True)
class LastError:
    """An error near the end of a log that no signature names."""

    line: int
    excerpt: str

    @property
    def only_passes_it_on(self) -> bool:
        """Whether it is a launcher's word that something else has failed."""
        return bool(_ONLY_PASSES_IT_ON.search(self.excerpt) or _ERRORS[-1].match(self.excerpt))


def last_error(window: Window) -> LastError | None:
    """Return the last error in a log's last window."""
    numbered = list(zip(window.line_numbers, window.rows, strict=False))[-_MOST_ROWS_AFTER:]
    messages = [(line, message_of(row)) for line, row in reversed(numbered)]
    messages = [(line, text.strip("\b{}\a")) for line, text in messages]  # MATLAB adds those
    matches = [(line, text) for error in _ERRORS for line, text in messages if error.match(text)]
    if not any(_ERRORS[0].match(t) and not _ONLY_PASSES_IT_ON.search(t) for _, t in matches):
        matches = [(n, t) for n, t in messages if _OF_NEXTFLOW.match(t)] + matches
    last_few = messages[:_MOST_ROWS_AFTER_LOGGED]
    matches += [(line, text) for line, text in last_few if _LOGGED_ERROR.match(text)]
    if not matches:
        return None
    line, text = next((m for m in matches if not _ONLY_PASSES_IT_ON.search(m[1])), matches[0])
    if _GOES_ON.match(text):
        text += " " + next((rest for n, rest in reversed(messages) if n > line and rest), "")
    excerpt = text[:_EXCERPT_LENGTH] + "..." * (len(text) > _EXCERPT_LENGTH)
    return LastError(line=line, excerpt=printable(excerpt))
