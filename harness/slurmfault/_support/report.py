"""A diagnosis as text for people."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from slurmfault._base.text import printable
from slurmfault._signatures.findings import Finding
from slurmfault._signatures.last_error import LastError
from slurmfault._signatures.render import describe, hanging
from slurmfault._support.diagnosis import Diagnosis
from slurmfault._support.tasks import Task, ranges

_MOST_LISTED = 20
_NO_EVIDENCE = "(no evidence)"
_OWN_ERROR = "(program's own error)"
#: These say that a program has failed, and leave it to that program to say why.
MESSENGERS = ("task-failed", "workflow-task-vanished")
# slurm-%A_%a.out, name.%A.%a.err, and submitit's %A_%a_0_log.out.
_ARRAY_TASK = re.compile(r"([0-9]{1,12})[_.-]([0-9]{1,7})(?:_[0-9]+_log)?(?:\.[A-Za-z][\w.]*)?$")

_WHAT_TO_COLLECT = """\
No evidence of a known cause. That does not mean that the job succeeded. On a login node,
`slurmfault diagnose --job JOBID` asks Slurm too. Or else collect:
  - the job's whole output and error files, and those of each array task
  - sacct -D -j JOBID -o JobID,State%20,ExitCode,Elapsed,Timelimit,ReqMem,MaxRSS,NodeList
  - scontrol show job JOBID, while Slurm still knows the job
  - the batch script and the command that submitted it (--script checks them)
"""
_OF_SILENCE = """\
A log that is empty or just stops can mean a lost node, buffered output (use python -u), or an
--output directory that did not exist before sbatch ran."""


def as_text(diagnosis: Diagnosis, *, wants_a_table: bool) -> str:
    tasks, files = diagnosis.tasks, diagnosis.files
    sections = []
    if len(tasks) == 1:
        sections.append(summary(tasks[0]))
    elif tasks:
        sections += [_table(tasks_by_cause(tasks), "TASKS"), *_of_many(diagnosis)]
    elif len(files) > 1 or (files and wants_a_table):
        heading = "TASKS" if any(map(task_of, files)) else "FILES"
        sections.append(_table(_files_by_cause(diagnosis), heading))
    # The table has every file; a hundred tasks with one cause need its advice once.
    groups: dict[tuple[bool, str], list[Finding]] = defaultdict(list)
    for each in sorted(diagnosis.findings, key=lambda each: (not each.fatal, each.fatal is False)):
        groups[each.fatal is False, each.signature].append(each)
    leading = [g for g in groups.values() if g[0].fatal and g[0].signature not in MESSENGERS]
    sections += [describe(first, others) for first, *others in leading]
    if diagnosis.last_errors:
        sections.append(_errors(diagnosis.last_errors, has_findings=bool(groups)))
    sections += [describe(g[0], g[1:]) for g in groups.values() if g not in leading]
    sections += _without_a_cause(diagnosis)
    if diagnosis.unseen:
        sections.append("\n".join(["Not seen:", *_listed([f"  {s}" for s in diagnosis.unseen])]))
    return printable("\n\n".join(sections), keep="\n")


def summary(task: Task) -> str:
    who = f"Job {task.id}" if task.id != "-" else "The task"
    who += f" ({task.name})" * bool(task.name)
    status = f", with exit status {task.exit_status}" * bool(task.exit_status)
    where = f" on {task.nodes}" * bool(task.nodes)
    if task.state == "PENDING":
        text = f"{who} is waiting. Slurm's reason is {task.reason or 'not known yet'}."
    elif task.has_failed or task.state == "COMPLETED":
        text = f"{who} ended {task.state}{where}{status}."
    else:
        text = f"{who} is {task.state}{where}."
    if task.earlier:
        counts = Counter(task.earlier).items()
        ends = ", ".join(state + f" ({count} times)" * (count > 1) for state, count in counts)
        text += f" Earlier attempts ended {ends}."
    if task.state == "COMPLETED" and task.error:
        text += " Its log ends in an error, but Slurm goes by the script's last command."
    return text + " Its log is empty." * task.is_silent


def label(task: Task) -> str:
    if task.cause and not (task.error and task.cause.signature in MESSENGERS):
        return task.cause.signature + " (possibly)" * (not task.cause.fatal and task.has_failed)
    if not task.has_failed:
        return f"({task.state.lower()})"
    return _OWN_ERROR if task.error else _NO_EVIDENCE


def tasks_by_cause(tasks: Sequence[Task]) -> dict[str, list[str]]:
    rows = defaultdict(list)
    for task in sorted(tasks, key=lambda task: not task.has_failed):
        status = "" if task.exit_status is None else f" (exit {task.exit_status})"
        rows[label(task)].append(task.id if task.nodes or "_" in task.id else task.name + status)
    return rows


def _of_many(diagnosis: Diagnosis) -> Iterator[str]:
    failed = [task for task in diagnosis.tasks if task.has_failed]
    ran = Counter(task.nodes for task in diagnosis.tasks)
    if by_node := Counter(task.nodes for task in failed if task.nodes).most_common():
        rows = (f"  {nodes}: {count} of {ran[nodes]}" for nodes, count in by_node)
        yield "\n".join(["Failed, by node:", *_listed([*rows])])
    if silent := [task.id for task in diagnosis.tasks if task.is_silent]:
        yield f"Empty logs: {len(silent)} ({members(silent)})"
    if diagnosis.resubmit:
        yield f"To run the failed tasks again: --array={diagnosis.resubmit}"


def _files_by_cause(diagnosis: Diagnosis) -> dict[str, list[str]]:
    def name(file: str) -> str:
        return task_of(file) or file

    rows: dict[str, list[str]] = defaultdict(list)
    for each in diagnosis.findings:
        if each.file in diagnosis.files and each.fatal is not False:
            rows[each.signature].append(name(each.file))
    rows = dict(sorted(rows.items(), key=lambda row: -len(row[1])))
    for cause, files in (
        (_OWN_ERROR, diagnosis.last_errors),
        ("(finished)", diagnosis.finished),
        (_NO_EVIDENCE, diagnosis.files),
    ):
        explained = {each for group in rows.values() for each in group}
        if rest := [name(file) for file in files if name(file) not in explained]:
            rows[cause] = rest
    return {cause: [*dict.fromkeys(group)] for cause, group in rows.items()}


def _table(rows: Mapping[str, Sequence[str]], heading: str) -> str:
    width = max(map(len, rows)) + 2
    lines = [f"{'CAUSE':<{width}}COUNT  {heading}"]
    for cause, group in rows.items():
        lines += hanging(f"{cause:<{width}}{len(group):>5}", members(group), width + 7)
    return "\n".join(map(printable, lines))


def task_of(file: str) -> str | None:
    """The array's task, if the file's name has it."""
    match = _ARRAY_TASK.search(os.path.basename(file))
    return f"{int(match[1])}_{int(match[2])}" if match else None


def members(names: Sequence[str]) -> str:
    matches = {name: re.fullmatch(r"(\d+)_(\d+)", name) for name in names}
    tasks = sorted((int(m[1]), int(m[2])) for m in matches.values() if m)
    shown = [
        f"{job}_[{ranges(index for _, index in group)}]"
        for job, group in groupby(tasks, key=lambda task: task[0])
    ]
    shown += [name for name in names if not matches[name]]
    more = len(shown) - _MOST_LISTED
    return ", ".join(shown[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def _listed(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_LISTED
    return [*lines[:_MOST_LISTED], *[f"  and {more} more, which --json lists"] * (more > 0)]


def _errors(errors: Mapping[str, LastError], *, has_findings: bool) -> str:
    """Each wording once."""
    files_by_excerpt = defaultdict(list)
    for file, error in errors.items():
        files_by_excerpt[error.excerpt].append(file)
    entries = [
        printable(f"  {file}, line {errors[file].line}")
        + f" ({len(others) + 1} files in all)" * bool(others)
        + f"\n    {excerpt}"
        for excerpt, (file, *others) in files_by_excerpt.items()
    ]
    opening = "No known failure of the cluster shows. The error is probably the program's own:"
    opening = "The program's own last error:" if has_findings else opening
    return "\n".join([opening, *_listed(entries)])


def _without_a_cause(diagnosis: Diagnosis) -> Iterator[str]:
    files, tasks = diagnosis.files, diagnosis.tasks
    for file, finish in [*diagnosis.finished.items()][: len(files) == 1]:
        yield printable(f"{file} shows a finished run, at line {finish.line}: {finish.excerpt}")
    is_explained = any(f.file in files and f.fatal is not False for f in diagnosis.findings)
    if tasks:
        if any(label(task) == _NO_EVIDENCE for task in tasks):
            yield f"Neither Slurm nor the logs show a known cause.\n{_OF_SILENCE}"
    elif files and not (is_explained or diagnosis.last_errors or diagnosis.finished):
        unexplained = "The log itself shows no known cause of its end."
        yield unexplained if diagnosis.findings else _WHAT_TO_COLLECT + _OF_SILENCE
    elif not (files or diagnosis.findings or diagnosis.unreadable):
        yield "The script shows none of the known mistakes."
