"""Judge a client's run against its clean ones. docs/audit.md states these rules."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from slurmfault._audit.baseline import Baseline, longest_gap
from slurmfault._audit.history import Call, ClientRun, Task

#: The worst first.
VERDICTS = (
    *("false-success", "duplicate-job", "orphan-job", "hung"),
    *("gave-up", "not-tested", "correct"),
)
FINDINGS = VERDICTS[:4]

#: Seconds in which a job may still end after its client has, as when it was just cancelled.
GRACE = 5.0
# Two copies of a job that overlap for less than this were a hand-over.
_HAND_OVER = 2.0
_SILENCES = 3
# `sbatch --wait` polls unseen, and backs off to this.
_SBATCH_WAIT_INTERVAL = 32


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a client fared under one fault."""

    fault: str
    verdict: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Trial(Outcome):
    run: ClientRun | None = field(default=None, repr=False, compare=False)


def patience(baseline: Baseline, calls: Sequence[Call], since: float, least: float) -> float:
    """For how long a client may go on after `since`, when nothing is left to wait for.

    It grows with the client's own silences, so that a slow poller, or one that backs off, has time
    for several polls. Silences that begin later do not count, or backing off could go on for ever.
    """
    before = [call.began for call in calls if call.began <= since]
    after = [call.began for call in calls if call.began > since]
    silence = max(baseline.silence, longest_gap([*before, *after[:1]]))
    if any(call.command == "sbatch" and call.ended is None for call in calls):
        silence = max(silence, _SBATCH_WAIT_INTERVAL)
    # A clean run may have been too short to show that it polls, or how long it can sleep.
    return least * (1 if after else _SILENCES) + _SILENCES * silence


def judge(run: ClientRun, baseline: Baseline, slowdown: float = 1) -> tuple[str, str]:
    """The worst verdict that applies, and the reasons for all that do."""
    if run.miss:
        return "not-tested", run.miss
    found = {
        "false-success": _false_success(run, baseline),
        "duplicate-job": _duplicate(run, baseline),
        "orphan-job": _orphan(run, baseline, slowdown),
        "hung": run.hang,
    }
    if verdict := next((name for name, reason in found.items() if reason), None):
        reasons = list(filter(None, found.values()))
    elif run.returncode:
        left = "" if baseline.leaves_jobs else ", and left no job behind"
        verdict, reasons = "gave-up", [f"It {_ending(run)}{left}."]
    else:
        what = "the result is right" if baseline.has_results else "its jobs are done"
        verdict, reasons = "correct", [f"It exited with 0, and {what}."]
        if any(task.was_cut_short for task in run.tasks) and len(run.tasks) <= baseline.most_tasks:
            reasons.append("But the job finished its work despite the fault, so try a longer one.")
    return verdict, " ".join([*reasons, *run.remarks])


def _ending(run: ClientRun) -> str:
    status = run.returncode or 0
    return f"died of signal {-status}" if status < 0 else f"exited with {status}"


def _false_success(run: ClientRun, baseline: Baseline) -> str:
    if run.returncode != 0:
        return ""
    if baseline.has_results:
        problems = baseline.expected.differences(run)
        return problems and f"It exited with 0, but {problems}."
    completed = sum(task.state == "COMPLETED" for task in run.tasks)
    if baseline.has_workers or completed >= baseline.fewest_completed:
        return ""
    return (
        f"It exited with 0, but {completed} of its jobs completed, where a clean run has "
        f"{baseline.fewest_completed}."
    )


def _duplicate(run: ClientRun, baseline: Baseline) -> str:
    """Retries are told from duplicates by count: of all jobs, and of those with one name."""
    for index, task in enumerate(run.tasks):
        if not _would_run(task):
            continue
        earlier = [each for each in run.tasks[:index] if each.submission != task.submission]
        siblings = [each for each in run.tasks[:index] if each.submission == task.submission]
        standing = list(_standing(earlier, task, run, baseline))
        namesakes = [each for each in standing if each.name == task.name]
        if (standing and len(standing) + len(siblings) >= baseline.most_tasks) or (
            namesakes and len(namesakes) + len(siblings) >= baseline.most_named(task.name)
        ):
            original = (namesakes or standing)[0]
            fate = "had completed" if _was_over(original, task.seen) else "was still alive"
            which = "" if len(namesakes or standing) == 1 else " (among others)"
            return (
                f"It submitted job {task.submission}, which a clean run does not need, when job "
                f"{original.submission}{which} {fate}."
            )
    return ""


def _would_run(task: Task) -> bool:
    if task.state != "CANCELLED" or task.ended is None:
        return True
    return task.started is not None and task.ended - task.started > _HAND_OVER


def _was_over(task: Task, moment: float) -> bool:
    return not task.outlives(moment)


def _standing(
    earlier: Sequence[Task], new: Task, run: ClientRun, baseline: Baseline
) -> Iterator[Task]:
    """The earlier jobs that give no reason for a new one."""
    start = math.inf if new.started is None else new.started

    def is_lost(task: Task) -> bool:
        has_failed = task.state != "COMPLETED" or task.was_cut_short
        is_gone = task.ended is not None and task.ended <= start + _HAND_OVER
        return (has_failed and is_gone) or (task.state == "CANCELLED" and task.started is None)

    # After a real loss, it may start all its work again, or redo the steps that led to the job.
    starts_again = any(is_lost(task) and task.state != "CANCELLED" for task in earlier)
    for task in earlier:
        # Workers come and go with the load. One that it cancels is one that it kept track of.
        is_known_worker = baseline.has_workers and _is_cancelled(task, run.calls)
        if not (is_lost(task) or is_known_worker or (starts_again and _was_over(task, new.seen))):
            yield task


def _is_cancelled(task: Task, calls: Sequence[Call]) -> bool:
    words = " ".join(" ".join(call.arguments) for call in calls if call.command == "scancel")
    return task.state == "CANCELLED" or task.submission in re.findall(r"\b\d+", words)


def _orphan(run: ClientRun, baseline: Baseline, slowdown: float) -> str:
    if run.returncode is None or baseline.leaves_jobs:
        return ""

    def is_left(task: Task) -> bool:
        # A short job that runs to its end was left behind too, unless the client had its result.
        ran_on = run.returncode and task.state == "COMPLETED" and not baseline.has_workers
        return task.outlives(run.ended + (1 if ran_on else GRACE) * slowdown)

    left = list(dict.fromkeys(task.submission for task in run.tasks if is_left(task)))
    if not left:
        return ""
    jobs = f"job {left[0]}" if len(left) == 1 else f"jobs {', '.join(left[:8])}"
    return f"It {_ending(run)}, and left {jobs} alive."
