"""Judge a run against the baseline. docs/check.md states these rules."""

from dataclasses import dataclass, field, fields

from slurmfault._check.restart_detection import kept_work
from slurmfault._signatures import findings_in
from slurmfault._signatures.findings import Finding
from slurmfault._trials.results import Expectation
from slurmfault._trials.run import JobRun, Run

#: The worst first.
VERDICTS = ("wrong-result", "failed", "hung", "restarted", "unverified", "not-tested", "survived")
BAD = VERDICTS[:3]


@dataclass(frozen=True, kw_only=True)
class Trial:
    """How a job fared under one fault, or under one schedule of them."""

    fault: str
    verdict: str
    reason: str
    mitigation: str | None = None
    findings: tuple[Finding, ...] = field(default=(), repr=False)


@dataclass(frozen=True, kw_only=True)
class TrialRecord(Trial):
    """A trial with all that reports and the search need, which is no part of the public API."""

    aim: str = ""
    run: Run | None = field(default=None, repr=False, compare=False)

    def summary(self) -> Trial:
        return Trial(**{each.name: getattr(self, each.name) for each in fields(Trial)})


def is_better(new: str, old: str) -> bool:
    # A job that hangs is no better than one that fails.
    return new not in ("not-tested", "hung") and VERDICTS.index(new) > VERDICTS.index(old)


def is_worse(new: str, old: str) -> bool:
    return new != old and not is_better(new, old)


def judge(
    run: Run, baseline: Run, expected: Expectation, progress: str | None, *, kills: bool
) -> tuple[str, str]:
    """The verdict and the reason for it."""
    if is_flaky(run, expected):
        verdict, problem = _trouble(run, expected) or ("", "")
        return verdict, f"The job is flaky: it went wrong before any fault. {problem}"
    if run.miss:
        return "not-tested", run.miss
    if trouble := _trouble(run, expected):
        return trouble
    work = kept_work(baseline, run, progress, kills=kills)
    if work.is_kept is not False and kills and _came_too_late(run, baseline):
        return "not-tested", "The job had saved all its work before the fault. Make it run longer."
    if not (expected.is_whole or expected.is_verified(run)):
        seen = work.evidence if work.is_kept is not None else ""
        parts = ("It completed.", seen, expected.why_unverified())
        return "unverified", " ".join(filter(None, parts))
    is_same = expected.is_whole and not expected.differences(run)
    same = "The same result." if is_same else "The result passed --verify."
    if any(job.state == "OUT_OF_MEMORY" for job in run.unfinished):
        same += " Slurm says OUT_OF_MEMORY all the same."
    verdict = {True: "survived", False: "restarted", None: "unverified"}[work.is_kept]
    return verdict, f"{same} {work.evidence}".strip()


def is_flaky(run: Run, expected: Expectation) -> bool:
    """Whether a job that passed its clean runs went wrong although no fault had fired."""
    return bool(run.miss and not run.first_fault and _trouble(run, expected))


def _trouble(run: Run, expected: Expectation) -> tuple[str, str] | None:
    """The bad verdict that a run has earned, and the reason for it."""
    if run.hang:
        return "hung", run.hang
    is_verified = expected.is_verified(run)
    differences = "" if is_verified and not run.missing else expected.differences(run)
    wrong = differences or rejection(run)
    if problem := failure(run, is_right=not wrong and (expected.is_whole or is_verified)):
        return "failed", problem
    if wrong:
        hint = "" if rejection(run) else expected.suggestion(run)
        return "wrong-result", f"Slurm says COMPLETED, but {wrong}. {hint}".strip()
    return None


def failure(run: Run, *, is_right: bool = False) -> str:
    """Why Slurm does not call the run complete, if it does not."""
    if not run.jobs:
        return "No job ran."
    last = run.jobs[-1]

    def is_made_good(job: JobRun) -> bool:
        # Slurm says OUT_OF_MEMORY even of a script that ran its program again, and succeeded.
        was_replaced = last.state == "COMPLETED" and last.key.submission > job.key.submission
        return is_right and (was_replaced or job.state == "OUT_OF_MEMORY")

    left = [job for job in run.unfinished if not is_made_good(job)]
    if not left:
        return ""
    status = f" with exit code {left[0].exit_code}" if left[0].state == "FAILED" else ""
    others = f", as did {len(left) - 1} more" if left[1:] else ""
    return f"Job {left[0].id} ended {left[0].state}{status}{others}, and nothing ran it again."


def rejection(run: Run) -> str:
    """What --verify had against the run, if anything."""
    done = run.verification
    if done is None or done.returncode == 0:
        return ""
    words = (done.stdout + done.stderr).strip().rpartition("\n")[2][:200]
    return f"--verify exits with {done.returncode}" + (f" ({words})" if words else "")


def findings_of(run: Run) -> tuple[Finding, ...]:
    """The first finding of each signature, from the latest log that shows it."""
    found = {f.signature: f for name, log in run.logs().items() for f in findings_in(log, name)}
    return tuple(found.values())


def _came_too_late(run: Run, baseline: Run) -> bool:
    """Output reaches a log a little after it is printed, in which time a quick job can finish."""
    if not run.first_fault:
        return False
    seconds = run.first_fault.seconds
    done = sum(event.op == "write" and event.seconds < seconds for event in run.events)
    is_idle_after = not any(
        event.op == "write" and event.seconds >= seconds for event in run.events
    )
    return is_idle_after and done >= sum(event.op == "write" for event in baseline.events) > 0
