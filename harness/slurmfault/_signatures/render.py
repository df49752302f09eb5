"""Findings as text for people. Nothing from a log or a file's name can steer the terminal."""

import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby

from slurmfault._base.text import printable
from slurmfault._signatures.findings import Finding
from slurmfault._signatures.last_error import LastError

_WIDTH = 100
_LABEL_WIDTH = 15
_MOST_LISTED = 20
_MOST_REPEATS = 3
_NO_EVIDENCE = "(no evidence)"
_OWN_ERROR = "(program's own error)"
# slurm-%A_%a.out, name.%A.%a.err, and submitit's %A_%a_0_log.out.
_ARRAY_TASK = re.compile(r"([0-9]{1,12})[_.-]([0-9]{1,7})(?:_[0-9]+_log)?(?:\.[A-Za-z][\w.]*)?$")

WHAT_TO_COLLECT = """\
No evidence of a known cause. That does not mean that the job succeeded. Collect:
  - the job's whole output and error files, and those of each array task
  - sacct -D -j JOBID -o JobID,State%20,ExitCode,Elapsed,Timelimit,ReqMem,MaxRSS,NodeList
  - scontrol show job JOBID, while Slurm still knows the job
  - the batch script and the command that submitted it (--script checks them)
A log that is empty or just stops can mean a lost node, buffered output (use python -u), or an
--output directory that did not exist before sbatch ran."""


def describe(finding: Finding, also: Sequence[Finding] = ()) -> str:
    """Return a finding's place, consequences and advice. `also` is the same in other files."""
    doubt = "" if finding.certain else " (possibly)"
    lines = [
        f"{finding.signature}{doubt}: {finding.symptom}",
        f"  {finding.file}, {_place(finding)}",
        f"    {finding.excerpt}",
    ]
    for consequence in finding.consequences:
        lines.append(f"  Led to {consequence.signature}, {_place(consequence)}")
        lines.append(f"    {consequence.excerpt}")
    lines += [f"  Also {other.file}, {_place(other)}" for other in also[:_MOST_REPEATS]]
    if len(also) > _MOST_REPEATS:
        lines.append(f"  and {len(also) - _MOST_REPEATS} more files")
    for label, items in (
        ("Cause", finding.causes),
        ("Check", finding.checks),
        ("Fix", finding.fixes),
        ("Won't help", finding.non_fixes),
        ("Reproduce", [finding.reproduce] if finding.reproduce else []),
    ):
        for index, item in enumerate(items):
            lines += _hanging(f"  {label}:" if index == 0 else "", item, _LABEL_WIDTH)
    return "\n".join(map(printable, lines))


def describe_last_errors(errors: Mapping[str, LastError], *, has_findings: bool) -> str:
    """Return the errors that logs end in, each wording once."""
    lines = [
        "The program's own last error:"
        if has_findings
        else "No known failure of the cluster shows. The error is probably the program's own:"
    ]
    files_by_excerpt = defaultdict(list)
    for file, error in errors.items():
        files_by_excerpt[error.excerpt].append(file)
    for excerpt, (file, *others) in list(files_by_excerpt.items())[:_MOST_LISTED]:
        more = f" ({len(others) + 1} files in all)" if others else ""
        lines += [f"  {file}, line {errors[file].line}{more}", f"    {excerpt}"]
    if len(files_by_excerpt) > _MOST_LISTED:
        lines.append(f"  and {len(files_by_excerpt) - _MOST_LISTED} more, which --json lists")
    return "\n".join(map(printable, lines))


def table(files: Sequence[str], findings: Iterable[Finding], failed: Collection[str]) -> str:
    """Return which array tasks, or else which files, show each cause.

    `failed` names the logs that end in an error of the program's own.
    """
    by_cause: dict[str, list[str]] = defaultdict(list)
    logs = set(files)
    for finding in findings:
        if finding.file in logs:
            by_cause[finding.signature].append(finding.file)
    explained = {task_of(file) or file for group in by_cause.values() for file in group}
    rows = sorted(by_cause.items(), key=lambda row: -len(row[1]))
    if own := [file for file in failed if (task_of(file) or file) not in explained]:
        rows.append((_OWN_ERROR, own))
        explained |= {task_of(file) or file for file in own}
    if silent := [file for file in files if (task_of(file) or file) not in explained]:
        rows.append((_NO_EVIDENCE, silent))

    width = max(len(cause) for cause, _ in rows) + 2
    heading = "TASKS" if any(map(task_of, files)) else "FILES"
    lines = [f"{'CAUSE':<{width}}COUNT  {heading}"]
    for cause, group in rows:
        count = len({task_of(file) or file for file in group})
        lines += _hanging(f"{cause:<{width}}{count:>5}", _members(group), width + 7)
    return "\n".join(map(printable, lines))


def task_of(file: str) -> tuple[int, int] | None:
    """Return the array's job id and the task's index, if the file's name has them."""
    match = _ARRAY_TASK.search(os.path.basename(file))
    return (int(match[1]), int(match[2])) if match else None


def _members(files: Sequence[str]) -> str:
    tasks = sorted({task for file in files if (task := task_of(file))})
    names = [
        f"{job}_[{_ranges([index for _, index in group])}]"
        for job, group in groupby(tasks, key=lambda task: task[0])
    ]
    names += [file for file in files if not task_of(file)]
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def _ranges(numbers: Sequence[int]) -> str:
    runs = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _place(finding: Finding) -> str:
    return f"line {finding.line}" + (f" ({finding.count} lines in all)" * (finding.count > 1))


def _hanging(label: str, text: str, indent: int) -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=label.ljust(indent),
        subsequent_indent=" " * (indent + 2),
        break_long_words=False,
        break_on_hyphens=False,
    )
