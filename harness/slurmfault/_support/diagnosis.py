"""`slurmfault.diagnose`: from logs, a job's id and a script to their findings."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from slurmfault._base.errors import UsageError
from slurmfault._base.files import read_whole
from slurmfault._script.sbatch import LARGEST_SCRIPT
from slurmfault._signatures import findings_in_script
from slurmfault._signatures.catalog import with_site_entries
from slurmfault._signatures.course import Finish
from slurmfault._signatures.findings import Finding
from slurmfault._signatures.last_error import LastError
from slurmfault._signatures.matcher import Matcher, built_in_matcher
from slurmfault._support import workflows
from slurmfault._support.job import JobEnquiry
from slurmfault._support.logs import Logs
from slurmfault._support.tasks import Task, to_resubmit

_Path = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """What `diagnose` found.

    `findings` is in order of file or task, and within each it starts with the cause of the end.
    `files` names every log that was read, and `unreadable` maps each file that could not be read
    to its end to the reason. `last_errors` maps each log that ends in an error of the program's
    own to that error, and `finished` each that shows a finished run to its line.

    `tasks` has the job, each task of its array, or each failed task of a workflow. `resubmit` is
    an array's --array list for what has failed. `unseen` says what Slurm could not tell.
    """

    findings: tuple[Finding, ...]
    files: tuple[str, ...]
    unreadable: Mapping[str, str]
    last_errors: Mapping[str, LastError] = field(default_factory=dict)
    finished: Mapping[str, Finish] = field(default_factory=dict)
    tasks: tuple[Task, ...] = ()
    resubmit: str | None = None
    unseen: tuple[str, ...] = ()


def diagnose(
    *logs: _Path,
    text: str | None = None,
    script: _Path | None = None,
    job: str | int | None = None,
    catalogs: Iterable[_Path] = (),
) -> Diagnosis:
    """Name the causes of failure that logs show. Needs no Docker, and Slurm only for `job`.

    Each of `logs` is a file, a directory or "-" for standard input; `text` is a log held in a
    string. `script` is a batch script to check too. `job` is an id to ask this machine's Slurm
    about; `logs` are then that job's. `catalogs` are a site's own entries.
    Raises `UsageError` for a bad argument or catalog, but not for an unreadable log.
    """
    paths = [_path("A log", log) for log in logs]
    if text is not None and not isinstance(text, str):
        raise UsageError(f"text must be a string, not {type(text).__name__}.")
    if not paths and text is None and script is None and job is None:
        raise UsageError("Nothing to diagnose. Give a log, a directory of logs, a job or a script.")
    if isinstance(catalogs, str | os.PathLike):
        catalogs = [catalogs]
    sites = [_path("A catalog", catalog) for catalog in catalogs]
    seen = Logs(Matcher(with_site_entries(sites)) if sites else built_in_matcher())

    files = [file for path in paths for file in workflows.main_log_in(path) or seen.at(path)]
    enquiry = None if job is None else JobEnquiry(job, seen, files)
    tasks = enquiry.tasks() if enquiry else []
    if text is not None:
        seen.read["<text>"] = seen.of_text(text, "<text>")
    files = [*enquiry.files] if enquiry else files
    weighed = {log for task in tasks for log in task.logs}
    others = [seen.of_file(file) for file in dict.fromkeys(files) if file not in weighed]
    inner = workflows.failed_tasks(seen)
    # A workflow's main log repeats what its tasks said.
    repeated = {each.signature for task in inner for each in task.findings}
    outer = [each for task in tasks for each in task.findings]
    outer += [f for log in (*others, seen.read.get("<text>")) if log for f in log.findings]
    findings = [each for task in inner for each in task.findings]
    findings += [each for each in outer if each.signature not in repeated]
    if script is not None:
        findings += _check_script(_path("script", script), seen.unreadable)
    elif enquiry:
        findings += enquiry.mistakes_in_the_script(tasks)
    return Diagnosis(
        findings=tuple(findings),
        files=tuple(seen.read),
        unreadable=seen.unreadable,
        last_errors={file: log.own_error for file, log in seen.read.items() if log.own_error},
        finished={file: log.finish for file, log in seen.read.items() if log.finish},
        tasks=(*tasks, *inner),
        resubmit=to_resubmit(tasks),
        unseen=tuple(dict.fromkeys(enquiry.unseen)) if enquiry else (),
    )


def _path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"{name} must be a path, not {value!r}.")
    path = os.fsdecode(value)
    if "\0" in path or ("\n" in path and not os.path.lexists(path)):
        raise UsageError(f"{name} must be a path. In Python, pass a log's content as text=.")
    return path


def _check_script(path: str, unreadable: dict[str, str]) -> tuple[Finding, ...]:
    try:
        if path == "-":
            content = sys.stdin.buffer.read(LARGEST_SCRIPT + 1)
        else:
            content = read_whole(path, most_bytes=LARGEST_SCRIPT)
    except OSError as error:
        unreadable[path] = error.strerror or str(error)
        return ()
    if len(content) > LARGEST_SCRIPT:
        unreadable[path] = "it is too large to be a batch script"
        return ()
    try:
        return findings_in_script(content, path)
    except UsageError as error:
        unreadable[path] = str(error)
        return ()
