"""Judge a client's run against its clean ones. docs/audit.md states these rules."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from slurmfault._audit.baseline import Baseline, work_in
from slurmfault._audit.history import GRACE, Call, ClientRun, Task
from slurmfault._trials.expectation import Difference, described
from slurmfault._trials.verdicts import Judge, Verdict

# Two copies of a job that overlap for less than this were a hand-over.
_HAND_OVER = 2.0
# Slurm's commands go on trying for a while, and a client then needs a moment to exit.
_LAST_WORDS = 2.0


@dataclass(frozen=True)
class Facts:
    run: ClientRun
    baseline: Baseline
    slowdown: float = 1

    @property
    def ending(self) -> str:
        status = self.run.returncode
        assert status is not None
        return f"died of signal {-status}" if status < 0 else f"exited with {status}"

    @property
    def shortfalls(self) -> list[Difference]:
        """What is wrong with the results, or where there are none, with Slurm's record."""
        run, baseline = self.run, self.baseline
        if baseline.has_results:
            return baseline.expected.differences(run)
        completed, usual = len(self.completed), baseline.fewest_completed
        if baseline.has_workers or completed >= usual:
            return []
        return [Difference(f"{completed} of its jobs completed, where a clean run has {usual}")]

    @property
    def completed(self) -> set[int]:
        return {task.number for task in self.run.tasks if task.state == "COMPLETED"}

    @property
    def failed_openly(self) -> bool:
        """A client that only submits claims no more, so Slurm's record may speak for it."""
        if not self.baseline.is_detached or len(self.completed) == len(self.run.tasks):
            return False
        finished = {
            e.target or e.path for e in self.run.events if e.is_work and e.job in self.completed
        }
        return not any(difference.path in finished for difference in self.shortfalls)

    @property
    def left_alive(self) -> list[str]:
        run, baseline = self.run, self.baseline

        def is_left(task: Task) -> bool:
            if baseline.is_detached and not run.returncode:
                return bool(task.stuck_for) and not baseline.leaves_stuck_jobs
            # A short job that runs to its end was left too, unless the client had its result.
            ran_on = run.returncode and task.state == "COMPLETED" and not baseline.has_workers
            return task.outlives(run.ended + (1 if ran_on else GRACE) * self.slowdown)

        if run.returncode is None or (baseline.leaves_jobs and not baseline.is_detached):
            return []
        return list(dict.fromkeys(task.submission for task in run.tasks if is_left(task)))

    @property
    def could_not_cancel(self) -> bool:
        """Whether Slurm was out of reach at the client's exit, or at its last scancel."""
        began, ended = self.run.out_of_reach or (math.inf, math.inf)
        cancels = [call for call in self.run.calls if call.command == "scancel"][-1:]
        moments = [self.run.ended - _LAST_WORDS, *(c.began for c in cancels if c.returncode)]
        return began <= self.run.ended and min(moments) <= ended


JUDGE = Judge[Facts, Verdict]()


def verdict(facts: Facts) -> tuple[Verdict, str]:
    """The first that applies. Of findings, the reason names them all."""
    (first, reason), *others = JUDGE.matches(facts)
    more = [text for other, text in others if first.is_bad and other.is_bad]
    return first, " ".join([reason, *more, *facts.run.remarks])


@JUDGE.rule(Verdict.UNVERIFIED)
def the_cluster_went_wrong(facts: Facts) -> str | None:
    return facts.run.incident


@JUDGE.rule(Verdict.NOT_TESTED)
def the_fault_missed(facts: Facts) -> str | None:
    return facts.run.miss


@JUDGE.rule(Verdict.NOT_TESTED)
def the_job_outran_the_fault(facts: Facts) -> str | None:
    """The client then had its result, and no cause to wait or to act."""
    run, baseline = facts.run, facts.baseline
    if not run.struck or run.returncode != 0 or baseline.has_workers or facts.shortfalls:
        return None
    job, attempt = run.struck
    in_time = [e for e in run.events if baseline.is_detached or e.seconds <= run.ended]
    done = work_in((event for event in in_time if event.attempt == attempt), job)
    again = work_in((event for event in in_time if event.attempt > attempt), job)
    if again & baseline.job_work or len(run.tasks) > baseline.most_tasks:
        return None
    # Of a job that leaves no trace, only Slurm can tell that it did not run again.
    is_last = any(task.was_cut_short for task in run.tasks)
    if is_last or (baseline.job_work.total() and done >= baseline.job_work):
        return "The job finished its work despite the fault. Give it more to do, or let it fail."
    return None


@JUDGE.rule(Verdict.FALSE_SUCCESS)
def it_claims_what_is_not_there(facts: Facts) -> str | None:
    if facts.run.returncode == 0 and facts.shortfalls and not facts.failed_openly:
        return f"It exited with 0, but {described(facts.shortfalls)}."
    return None


@JUDGE.rule(Verdict.DUPLICATE_JOB)
def it_submits_work_twice(facts: Facts) -> str | None:
    return _duplicate(facts.run, facts.baseline)


@JUDGE.rule(Verdict.ORPHAN_JOB)
def it_leaves_a_job(facts: Facts) -> str | None:
    if not (left := facts.left_alive) or facts.could_not_cancel:
        return None
    jobs = f"job {left[0]}" if len(left) == 1 else f"jobs {', '.join(left[:8])}"
    stuck = [task.stuck_for for task in facts.run.tasks if task.stuck_for][:1]
    how = f"waiting for ever ({stuck[0]})" if stuck else "alive"
    return f"It {facts.ending}, and left {jobs} {how}."


@JUDGE.rule(Verdict.HUNG)
def it_never_ends(facts: Facts) -> str | None:
    return facts.run.hang


@JUDGE.rule(Verdict.GAVE_UP)
def it_fails_openly(facts: Facts) -> str | None:
    if not facts.run.returncode:
        return None
    if facts.left_alive:
        return f"It {facts.ending}. It left a job alive, which it could not cancel in the outage."
    left = "" if facts.baseline.leaves_jobs else ", and left no job behind"
    return f"It {facts.ending}{left}."


@JUDGE.rule(Verdict.GAVE_UP)
def its_jobs_fail_openly(facts: Facts) -> str | None:
    if facts.shortfalls:
        seen = described(facts.shortfalls)
        return f"It only submits. Slurm shows that a job failed, and none is left waiting; {seen}."
    return None


@JUDGE.rule(Verdict.UNVERIFIED)
def nothing_shows_the_work(facts: Facts) -> str | None:
    baseline = facts.baseline
    if doubt := baseline.expected.doubt_about(facts.run):
        return f"It exited with 0. {doubt}"
    if baseline.has_workers and not baseline.has_results:
        return (
            "It exited with 0, but its jobs are workers, whose ends prove nothing. Give --result."
        )
    return None


@JUDGE.rule(Verdict.CORRECT)
def the_work_is_done(facts: Facts) -> str | None:
    what = "the result is right" if facts.baseline.has_results else "its jobs are done"
    left = " It could not cancel a job in the outage." if facts.left_alive else ""
    return f"It exited with 0, and {what}.{left}"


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
