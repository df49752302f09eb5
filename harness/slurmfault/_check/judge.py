"""Judge a job's run against its clean ones. docs/check.md states these rules."""

from collections.abc import Sequence
from dataclasses import dataclass

from slurmfault._check.work.kept import Kept
from slurmfault._signatures import findings_in
from slurmfault._signatures.findings import Finding
from slurmfault._trials.expectation import Expectation, described
from slurmfault._trials.run import JobRun, Run
from slurmfault._trials.trace import is_named_like_a_log, saves_in
from slurmfault._trials.verdicts import Judge, Verdict

NOT_RUN_AGAIN = ", and nothing ran it again"
_ELSEWHERE = (
    "Its results differ, but at the line of --until it had last saved them at another step than "
    "a clean run, or was past the line. Choose a line that follows a save at once, or a result "
    "that grows with each step."
)


@dataclass(frozen=True, kw_only=True)
class Facts:
    """Each text is a finding in words, and empty if there is no such finding."""

    incident: str = ""
    """What went wrong with the cluster itself."""
    miss: str = ""
    """Why the fault had no effect."""
    is_flaky: bool = False
    """Whether the job went wrong although no fault had fired."""
    hang: str = ""
    failure: str = ""
    end: str = "Slurm says COMPLETED"
    wrong: str = ""
    doubt: str = ""
    """Why the result cannot be judged."""
    result: str = ""
    """Why it counts as right."""
    came_too_late: bool = False
    kept: Kept | None = None
    """None until it has been measured."""
    comes_again: bool = False
    """Whether each attempt of a real run would meet the fault, as it does its time limit."""

    @property
    def has_trouble(self) -> bool:
        return bool(self.hang or self.failure or self.wrong)

    @property
    def starts_over(self) -> bool:
        return self.kept is not None and self.kept.share == 0

    @property
    def work(self) -> str:
        return self.kept.evidence if self.kept else ""


JUDGE = Judge[Facts, Verdict]()


def verdict(facts: Facts) -> tuple[Verdict, str]:
    found, reason = next(JUDGE.matches(facts))
    flaky = "The job is flaky: it went wrong before any fault. " if facts.is_flaky else ""
    return found, f"{flaky}{reason}".strip()


@JUDGE.rule(Verdict.UNVERIFIED)
def the_cluster_went_wrong(facts: Facts) -> str | None:
    return facts.incident


@JUDGE.rule(Verdict.NOT_TESTED)
def the_fault_missed(facts: Facts) -> str | None:
    return None if facts.is_flaky else facts.miss


@JUDGE.rule(Verdict.HUNG)
def it_never_ends(facts: Facts) -> str | None:
    return facts.hang


@JUDGE.rule(Verdict.FAILED)
def nothing_runs_it_again(facts: Facts) -> str | None:
    return facts.failure


@JUDGE.rule(Verdict.WRONG_RESULT)
def its_result_differs(facts: Facts) -> str | None:
    return facts.wrong and f"{facts.end}, but {facts.wrong}"


@JUDGE.rule(Verdict.NOT_TESTED)
def the_work_was_done_already(facts: Facts) -> str | None:
    if facts.came_too_late:
        return "The job had saved all its work before the fault. Make it run longer."
    return None


@JUDGE.rule(Verdict.FAILED)
def it_would_start_over_for_ever(facts: Facts) -> str | None:
    if facts.comes_again and facts.starts_over:
        return f"{facts.work} So a job that is longer than its limit would never end."
    return None


@JUDGE.rule(Verdict.UNVERIFIED)
def nothing_shows_the_result(facts: Facts) -> str | None:
    is_known = facts.kept and facts.kept.share is not None
    return facts.doubt and " ".join(
        ["It completed.", *([facts.work] if is_known else []), facts.doubt]
    )


@JUDGE.rule(Verdict.UNVERIFIED)
def nothing_shows_the_work(facts: Facts) -> str | None:
    return f"{facts.result} {facts.work}" if facts.kept and facts.kept.share is None else None


@JUDGE.rule(Verdict.RESTARTED)
def it_starts_over(facts: Facts) -> str | None:
    return f"{facts.result} {facts.work}" if facts.starts_over else None


@JUDGE.rule(Verdict.SURVIVED)
def it_has_its_result_and_its_work(facts: Facts) -> str | None:
    return f"{facts.result} {facts.work}"


def observe(run: Run, expected: Expectation, *, trusts_verify: bool) -> Facts:
    """All but what takes further runs. A --verify that passes without the job is not trusted."""
    if run.incident:
        return Facts(incident=run.incident, miss=run.miss)
    is_verified = bool(trusts_verify and run.verification and not run.verification.returncode)
    if expected.clean.stop and _works_on(run, expected.clean):
        return Facts(miss="The job went on with its work, but never printed the line of --until.")
    differences, elsewhere = expected.differences(run), ""
    if differences and not run.missing and _stands_elsewhere(run, expected.clean):
        differences, elsewhere = [], _ELSEWHERE
    wrong = rejection(run) and f"{rejection(run)}."
    if differences and (run.missing or not is_verified):
        wrong = f"{described(differences)}. {'' if wrong else expected.suggestion(run)}"
    is_whole = expected.is_whole and not (elsewhere or expected.doubt_about(run))
    is_known = is_verified or is_whole
    problem = failure(run, is_right=is_known and not wrong) or _early_end(run, expected.clean)
    refused = [what for what in run.unsimulated if what not in expected.clean.unsimulated]
    if refused and (run.hang or problem or wrong):
        return Facts(miss=beyond_the_simulation(refused))
    is_same = is_whole and not differences
    result = "The same result." if is_same else "The result passed --verify."
    if any(job.state == "OUT_OF_MEMORY" for job in run.unfinished):
        result += " Slurm says OUT_OF_MEMORY all the same."
    return Facts(
        miss=run.miss,
        is_flaky=bool(run.miss and not run.first_fault and (run.hang or problem or wrong)),
        hang=run.hang,
        failure=problem,
        end="It came to the line of --until" if run.stop else Facts.end,
        wrong=wrong,
        doubt="" if is_known else elsewhere or _doubt(run, expected, trusts_verify),
        result=result,
    )


def beyond_the_simulation(refused: Sequence[str]) -> str:
    return f"The simulated GPUs cannot run {refused[0]}. That is no fault of the job."


def _works_on(run: Run, clean: Run) -> bool:
    """Whether it still saved what a clean run saves, in the last quarter of its time."""
    usual = {save.family for save in saves_in(clean.events) if not is_named_like_a_log(save)}
    late = (s for s in saves_in(run.events) if run.ended - s.events[-1].seconds < run.seconds / 4)
    is_running = "RUNNING" in {job.state for job in run.jobs}
    return is_running and any(save.family in usual for save in late)


def _stands_elsewhere(run: Run, clean: Run) -> bool:
    usual, own = (each.stop.position if each.stop else {} for each in (clean, run))
    return any(age is None or own.get(name, age) != age for name, age in usual.items())


def _early_end(run: Run, clean: Run) -> str:
    usual, own = (len(each.stop.works) if each.stop else 0 for each in (clean, run))
    if own >= usual:
        return ""
    return f"It ended COMPLETED before the line of --until{NOT_RUN_AGAIN}."


def _doubt(run: Run, expected: Expectation, trusts_verify: bool) -> str:
    if expected.unstable:
        return f"{expected.doubt()} --verify COMMAND can judge a result that varies."
    if doubt := expected.doubt_about(run):
        return doubt
    if not trusts_verify:
        return (
            "--verify passes before the job has run, so it proves nothing. Name the job's "
            "result with --result, or leave an old one out with --exclude."
        )
    return "There is no result to compare. Give --result or --verify."


def failure(run: Run, *, is_right: bool = False) -> str:
    """Why Slurm does not call the run complete, if it does not."""
    if not run.own_jobs:
        refusal = run.submit.returncode if run.submit else 0
        return f"The submit command exits with {refusal}." if refusal else "No job ran."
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
    return f"Job {left[0].id} ended {left[0].state}{status}{others}{NOT_RUN_AGAIN}."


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
