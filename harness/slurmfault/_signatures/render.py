"""A finding as text for people. Nothing from a log or a file's name can steer the terminal."""

import textwrap
from collections.abc import Sequence

from slurmfault._base.text import printable
from slurmfault._signatures.findings import Finding

_WIDTH = 100
_LABEL_WIDTH = 15
_MOST_REPEATS = 3
_OUTCOMES = {True: ", which ended the job", False: ", which the job outlived", None: ""}
SUBMIT_AGAIN = "Submit the job again as it is. This was not its fault."


def describe(finding: Finding, also: Sequence[Finding] = ()) -> str:
    """Return a finding's place, consequences and advice. `also` is the same in other files."""
    doubt = "" if finding.certain else " (possibly)"
    lines = [
        f"{finding.signature}{doubt}: {finding.symptom}",
        f"  {finding.file}, {_place(finding)}{_OUTCOMES[finding.fatal]}",
        f"    {finding.excerpt}",
    ]
    for consequence in finding.consequences:
        lines.append(f"  Led to {consequence.signature}, {_place(consequence)}")
        lines.append(f"    {consequence.excerpt}")
    lines += [f"  Also {other.file}, {_place(other)}" for other in also[:_MOST_REPEATS]]
    if len(also) > _MOST_REPEATS:
        lines.append(f"  and {len(also) - _MOST_REPEATS} more files")
    may_simply_retry = finding.transient and finding.fatal is not False
    for label, items in (
        ("This job", finding.facts),
        ("Cause", finding.causes),
        ("Check", finding.checks),
        ("Fix", [SUBMIT_AGAIN] * may_simply_retry + [*finding.fixes]),
        ("Won't help", finding.non_fixes),
        ("Reproduce", [finding.reproduce] if finding.reproduce else []),
    ):
        for index, item in enumerate(items):
            lines += hanging(f"  {label}:" if index == 0 else "", item, _LABEL_WIDTH)
    return "\n".join(map(printable, lines))


def _place(finding: Finding) -> str:
    return f"line {finding.line}" + (f" ({finding.count} lines in all)" * (finding.count > 1))


def hanging(label: str, text: str, indent: int) -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=label.ljust(indent),
        subsequent_indent=" " * (indent + 2),
        break_long_words=False,
        break_on_hyphens=False,
    )
