"""What is to be said of a job's runs without a fault."""

import shlex
from collections.abc import Collection

from slurmfault._check import judge
from slurmfault._trials.paths import shown
from slurmfault._trials.run import Run
from slurmfault._trials.trace import LOAD, saves_in


def opening(run: Run) -> str:
    """Of what is said about a clean run that did not pass."""
    return (
        "A run without any fault did not end." if run.hang else "The job fails without any fault."
    )


def telling_log(run: Run) -> str:
    """Of a clean run that failed."""
    logs = (log for log in run.logs().values() if log.strip())
    failed = [job.outputs[-1] for job in run.unfinished if job.outputs[-1].strip()]
    own = (f"{log.rstrip()}\n(from {name})" for name, log in run.own_logs.items())
    return "".join(failed[:1]) + next(own, "") or next(logs, "")


def problem_of(run: Run) -> str:
    """What is wrong with a run that had no fault."""
    if run.incident or run.hang:
        return run.incident or run.hang
    if run.submit and run.submit.returncode and not run.stop:
        return f"The submit command exits with {run.submit.returncode}."
    if problem := judge.failure(run):
        return problem
    end = "It came to the line of --until" if run.stop else "It completed"
    if run.missing:
        return f"{end}, but left no {run.missing[0]}. {written(run)}"
    if rejection := judge.rejection(run):
        return f"{end}, but {rejection}."
    return ""


def written(run: Run) -> str:
    names = list(dict.fromkeys(shown(save.path) for save in reversed(saves_in(run.events))))
    return f"It wrote {', '.join(names[:5])}." if names else "It wrote no file."


def old_state(baseline: Run, old_outputs: Collection[str]) -> list[str]:
    first_use: dict[str, str] = {}
    for event in baseline.events:
        first_use.setdefault(event.target or event.path, event.op)
    return [
        f"The job read the {name} that was in the folder, and then replaced it. If that is a "
        f"checkpoint of an earlier run, add --exclude={shlex.quote(name)}"
        for name in [shown(path) for path in sorted(old_outputs) if first_use.get(path) == LOAD][:3]
    ]
