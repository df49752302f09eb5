"""Follow the failed tasks of Nextflow and Snakemake from the main log to their own."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from slurmfault._support.attempts import Attempt
from slurmfault._support.logs import Logs
from slurmfault._support.tasks import Task, weighed

_MAIN_LOG = re.compile(
    r"nextflow\.(cli|Session)|N E X T F L O W|^ *Work dir:$|Building DAG of jobs|Error in rule ",
    re.MULTILINE,
)
_NEXTFLOW_TASK = re.compile(
    r"Task completed > TaskHandler\[(?:jobId: (?P<job>[^;]+); )?id: \d+; name: (?P<name>.*); "
    r"status: \w+; exit: (?P<exit>[^;]+);.* workDir: (?P<folder>.+?)(?: started: .*|\]\s*)$"
)
_NEXTFLOW_ERROR = re.compile(r"Error executing process > '(.*)'")
_RULE_ERROR = re.compile(r"Error (?:in|executing) (?:rule|group) ([^\s:]+)")
_RULE_JOB = re.compile(r"\bjobid: (\d+)")
_RULE_DONE = re.compile(r"Finished job(?:id:)? (\d+)")
_SLURM_JOB = re.compile(r"(?:external_jobid: |cluster_jobid: |external: |SLURM-job ')\D{0,24}(\d+)")
_SLURM_STATE = re.compile(r"SLURM status is: '([A-Z_]+)")
_RULE_LOGS = re.compile(r"\s+log: (.*?)(?: \(check log file.*)?$")
_EXIT = re.compile(r"returned non-zero exit status (\d+)")


@dataclass
class _Failure:
    name: str
    job: str = ""
    state: str = "FAILED"
    status: int | None = None
    files: list[str] = field(default_factory=list)


def main_log_in(path: str) -> list[str]:
    """The newest one, if that is a workflow's folder."""
    patterns = (".nextflow.log", ".snakemake/log/*.snakemake.log")
    logs = [log for each in patterns for log in glob.glob(f"{glob.escape(path)}/{each}")]
    return sorted(filter(os.path.isfile, logs), key=os.path.getmtime)[-1:]


def failed_tasks(logs: Logs) -> list[Task]:
    """Of the main logs among those that have been read. One that passed at a retry is left out."""
    failures: dict[str, _Failure] = {}
    for file, causes in [*logs.read.items()]:
        if os.path.isfile(file) and _MAIN_LOG.search(causes.sample):
            home = os.path.abspath(os.path.dirname(file)).removesuffix("/.snakemake/log")
            for parse in (_of_nextflow, _of_snakemake):
                with open(file, encoding="utf-8", errors="replace") as lines:
                    found = [each for each in parse(lines, home) if each.files or each.job]
                failures |= {each.files[0] if each.files else each.job: each for each in found}
                if any(each.files for each in found):
                    causes.own_error = None  # it is a copy of a task's
    return [_weighed(each, logs) for each in failures.values()]


def _weighed(failure: _Failure, logs: Logs) -> Task:
    for log in filter(None, map(logs.of_file, failure.files[-1:] * (failure.status is None))):
        failure.status = next(map(int, _EXIT.findall(log.sample)), None)
    end = f"{1 if failure.status is None else failure.status}:0"
    attempt = Attempt(id=failure.job or "-", name=failure.name, state=failure.state, exit=end)
    return replace(weighed([attempt], failure.files, logs), exit_status=failure.status)


def _files(home: str, names: Iterable[str]) -> list[str]:
    return [*filter(os.path.isfile, (os.path.join(home, name) for name in names))]


def _of_nextflow(lines: Iterable[str], home: str) -> Iterator[_Failure]:
    last_tries: dict[str, tuple[str, str, str]] = {}
    reported, before = "", ""
    for line in lines:
        if task := _NEXTFLOW_TASK.search(line):
            last_tries[task["name"]] = task["job"] or "", task["exit"], task["folder"]
        elif error := _NEXTFLOW_ERROR.search(line):
            reported = error[1]
        elif before.strip() == "Work dir:" and reported:  # the terminal's log has only this
            last_tries.setdefault(reported, ("", "", line.strip()))
        before = line
    for name, (job, status, folder) in last_tries.items():
        if status == "0" and name != reported:
            continue
        if not os.path.isdir(folder):  # the run's folder has been moved
            folder = os.path.join(home, "work", *folder.split("/")[-2:])
        for path in _files(folder, [".exitcode"]):
            with open(path, errors="replace") as file:
                status = file.read(9).strip() or status
        files = _files(folder, [".command.log"]) or _files(folder, [".command.err"])
        yield _Failure(name, job, status=int(status) if status.isdigit() else None, files=files)


def _of_snakemake(lines: Iterable[str], home: str) -> Iterator[_Failure]:
    failures: dict[str, _Failure] = {}
    current, status = None, None
    for line in lines:
        if error := _RULE_ERROR.search(line):
            current, status = _Failure(error[1], status=status), None
        elif not line.strip():
            current = None
        if done := _RULE_DONE.match(line):
            failures.pop(done[1], None)
        if found := _EXIT.search(line):
            status = int(found[1])
        if current:
            _note(current, line, home, failures)
    for failure in failures.values():
        if failure.job:
            below = f"{glob.escape(home)}/.snakemake/slurm_logs/**/{failure.job}.log"
            failure.files += _files(home, [f"slurm-{failure.job}.out"])
            failure.files += glob.glob(below, recursive=True)
        yield replace(failure, files=[*dict.fromkeys(map(os.path.realpath, failure.files))])


def _note(failure: _Failure, line: str, home: str, failures: dict[str, _Failure]) -> None:
    """Snakemake reports a failure twice or more, with other details each time."""
    if found := _SLURM_JOB.search(line):
        failure.job = found[1]
    if found := _SLURM_STATE.search(line):
        failure.state = found[1]
    if found := _RULE_LOGS.match(line):
        failure.files = _files(home, found[1].split(", "))
    if found := _RULE_JOB.search(line):
        if known := failures.get(found[1]):
            failure.files = failure.files or known.files
            failure.status = known.status if failure.status is None else failure.status
        failures[found[1]] = failure
