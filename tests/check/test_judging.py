"""Each rule of check's judge, beside the cases that it must and must not match."""

from dataclasses import replace

import pytest

from slurmfault._check import judge
from slurmfault._check.advice import mitigation
from slurmfault._check.checker import seconds_for
from slurmfault._check.gray.nodes import doubt_luck
from slurmfault._check.judge import Facts
from slurmfault._check.kinds import KINDS
from slurmfault._check.work.kept import Kept
from slurmfault._slurm.shell import Result
from slurmfault._trials.expectation import Expectation
from slurmfault._trials.run import File, JobKey, Stop
from slurmfault._trials.verdicts import Verdict, exit_status

from .made_up import WRONG, baseline_of, run_of, sides_of, steps

RESUMED, BEGAN_AGAIN, UNKNOWN = Kept(0.7, "Kept."), Kept(0, "Again."), Kept(None, "Unclear.")
FOR_EVER = "Again. So a job that is longer than its limit would never end."


@pytest.mark.parametrize(
    ("facts", "verdict", "reason"),
    [
        ({"miss": "Missed.", "failure": "Died."}, "not-tested", "Missed."),
        ({"miss": "Missed.", "failure": "Died.", "is_flaky": True}, "failed", "The job is flaky"),
        ({"hang": "Hung.", "failure": "Died."}, "hung", "Hung."),
        ({"failure": "Died.", "wrong": "it differs."}, "failed", "Died."),
        ({"wrong": "it differs.", "came_too_late": True}, "wrong-result", "Slurm says COMPLETED"),
        ({"came_too_late": True}, "not-tested", "The job had saved all its work"),
        ({"kept": BEGAN_AGAIN, "comes_again": True, "doubt": "Varies."}, "failed", FOR_EVER),
        ({"kept": RESUMED, "comes_again": True}, "survived", "Same. Kept."),
        ({"kept": RESUMED, "doubt": "Varies."}, "unverified", "It completed. Kept. Varies."),
        ({"kept": UNKNOWN, "doubt": "Varies."}, "unverified", "It completed. Varies."),
        ({"kept": UNKNOWN}, "unverified", "Same. Unclear."),
        ({"kept": BEGAN_AGAIN}, "restarted", "Same. Again."),
        ({}, "survived", "Same."),
    ],
)
def test_the_first_rule_that_holds_decides(facts, verdict, reason):
    found, said = judge.verdict(Facts(result="Same.", **facts))

    assert (found, said[: len(reason)]) == (verdict, reason)


CLEAN = run_of()
VARIES = Expectation(replace(CLEAN, results=WRONG), CLEAN)
PASSED, REJECTED = (Result("check", status, "", "") for status in (0, 1))


def verdict_of(run, expected=None, trusts_verify=True):
    facts = judge.observe(run, expected or Expectation(CLEAN, CLEAN), trusts_verify=trusts_verify)
    return judge.verdict(facts)


@pytest.mark.parametrize(
    ("fields", "verdict", "reason"),
    [
        ({}, "survived", "The same result."),
        ({"state": "OUT_OF_MEMORY"}, "survived", "Slurm says OUT_OF_MEMORY all the same."),
        ({"state": "OUT_OF_MEMORY", "results": WRONG}, "failed", "ended OUT_OF_MEMORY"),
        ({"state": "FAILED"}, "failed", "Job 1 ended FAILED with exit code None, and nothing"),
        ({"results": WRONG}, "wrong-result", "/answer has '25' on line 1"),
        ({"results": {}, "missing": ["answer"]}, "wrong-result", "answer is missing"),
        ({"results": WRONG, "verification": PASSED}, "survived", "The result passed --verify."),
        ({"missing": ["answer"], "verification": PASSED}, "wrong-result", "answer is missing"),
        ({"verification": REJECTED}, "wrong-result", "--verify exits with 1."),
        ({"hang": "It ran."}, "hung", "It ran."),
        ({"miss": "Missed."}, "not-tested", "Missed."),
        ({"miss": "Lost.", "incident": "Lost."}, "unverified", "Lost."),
        ({"miss": "Lost.", "incident": "Lost.", "hang": "It ran."}, "unverified", "Lost."),
        ({"miss": "Missed.", "hang": "It ran."}, "hung", "flaky"),
        ({"miss": "Missed.", "state": "FAILED"}, "failed", "flaky"),
        ({"miss": "Missed.", "results": WRONG}, "wrong-result", "flaky"),
    ],
)
def test_a_run_is_observed(fields, verdict, reason):
    found, said = verdict_of(run_of(**fields))

    assert (found, reason in said) == (verdict, True), said
    assert ("OUT_OF_MEMORY" in said) == (fields.get("state") == "OUT_OF_MEMORY")
    assert ("flaky" in said) == (reason == "flaky")


@pytest.mark.parametrize("finding", ["hang", "failure", "wrong"])
def test_any_finding_is_trouble(finding):
    assert Facts(**{finding: "Seen."}).has_trouble
    assert not Facts(miss="Missed.", doubt="Varies.").has_trouble


def test_a_job_is_not_flaky_for_what_came_after_a_trigger():
    assert verdict_of(run_of("fault", miss="Missed.", state="FAILED"))[0] == "not-tested"


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "unverified"),
        ({"state": "OUT_OF_MEMORY"}, "failed"),
        ({"missing": ["answer"]}, "wrong-result"),
        ({"verification": PASSED}, "survived"),
        ({"verification": REJECTED}, "wrong-result"),
    ],
)
def test_results_that_differ_between_clean_runs_are_not_compared(fields, verdict):
    found, said = verdict_of(run_of(**fields), VARIES)

    assert (found, "The same result" in said) == (verdict, False)


def test_a_rejection_by_verify_leaves_the_differences_in_the_reason():
    assert "/answer has '25'" in verdict_of(run_of(results=WRONG, verification=REJECTED))[1]


def test_a_verify_that_passes_without_the_job_proves_nothing():
    bare = run_of(results={}, verification=PASSED)

    assert verdict_of(run_of(results=WRONG, verification=PASSED), None, False)[0] == "wrong-result"
    assert "--verify passes before" in verdict_of(bare, Expectation(bare, bare), False)[1]
    assert "Give --result" in verdict_of(run_of(results={}), Expectation(bare, bare))[1]


@pytest.mark.parametrize(
    ("last", "results", "verdict"),
    [
        ("COMPLETED", CLEAN.results, "survived"),
        ("COMPLETED", WRONG, "failed"),
        ("FAILED", CLEAN.results, "failed"),
    ],
)
def test_a_later_job_makes_a_failure_good_only_with_the_right_result(last, results, verdict):
    run = run_of(state="TIMEOUT", results=results)
    (first,) = run.jobs
    run.jobs = [first, replace(first, key=JobKey(1, ""), chain=("other", 0), state=last)]

    assert verdict_of(run)[0] == verdict


@pytest.mark.parametrize(
    ("submission", "state"), [(0, "COMPLETED"), (1, "OUT_OF_MEMORY")], ids=["a sibling", "killed"]
)
def test_no_other_job_does(submission, state):
    run = run_of(state="TIMEOUT")
    (first,) = run.jobs
    run.jobs = [first, replace(first, key=JobKey(submission, "2"), state=state)]

    assert verdict_of(run)[0] == "failed"


@pytest.mark.parametrize(
    ("verdicts", "status"),
    [
        ("survived restarted not-tested", 0),
        ("correct gave-up", 0),
        ("survived unverified", 5),
        ("not-tested not-tested", 5),
        ("unverified hung", 1),
        ("correct orphan-job", 1),
    ],
)
def test_the_exit_status_tells_nothing_bad_from_nothing_proved(verdicts, status):
    assert exit_status([Verdict(name) for name in verdicts.split()]) == status


def test_a_verdict_reads_and_compares_as_its_name():
    verdict = Verdict.NOT_TESTED

    assert (f"{verdict:<11}|{verdict!r}", {"not-tested": 1}[verdict]) == (
        "not-tested |'not-tested'",
        1,
    )


LATE = {"seconds": 9, "ended": 9}


def stopped(results, **position):
    run = run_of(results=results)
    return replace(run, stop=Stop(frozenset([run.jobs[0].work]), position))


@pytest.mark.parametrize(
    ("run", "verdict", "reason"),
    [
        (stopped(run_of().results, past=1, age=0), "survived", "The same result."),
        (stopped(WRONG, past=0, age=2), "wrong-result", "It came to the line of --until, but"),
        (stopped(WRONG, past=0), "wrong-result", "It came to the line of --until, but"),
        (stopped(WRONG, past=0, age=3), "unverified", "at another step than a clean run"),
        (stopped(WRONG, past=None, age=2), "unverified", "or was past the line"),
        (replace(stopped({}, past=1), missing=["a"]), "wrong-result", "a is missing"),
        (run_of(), "failed", "It ended COMPLETED before the line of --until"),
        (
            run_of(9, "save ckpt", state="RUNNING", hang="Ran.", **LATE),
            "not-tested",
            "never printed",
        ),
        (run_of("save ckpt", 9, state="RUNNING", hang="Ran.", **LATE), "hung", "Ran."),
        (run_of(9, "save other", state="RUNNING", hang="Ran.", **LATE), "hung", "Ran."),
        (run_of(9, "save ckpt", state="PENDING", hang="Held.", **LATE), "hung", "Held."),
    ],
)
def test_results_are_compared_only_where_the_job_stood_at_the_same_place(run, verdict, reason):
    clean = replace(stopped(run_of().results, past=0, age=2), events=run_of("save ckpt").events)

    found, said = judge.verdict(judge.observe(run, Expectation(clean, clean), trusts_verify=True))

    assert (found, reason in said) == (verdict, True), said


def test_a_job_that_was_never_at_rest_at_its_line_cannot_be_blamed():
    clean = stopped(CLEAN.results, past=None)

    assert verdict_of(stopped(WRONG, past=None), Expectation(clean, clean))[0] == "unverified"


def test_without_until_a_job_that_works_on_for_ever_has_hung():
    clean, run = run_of("save a"), run_of(9, "save a", state="RUNNING", hang="Ran.", **LATE)

    assert verdict_of(run, Expectation(clean, clean))[0] == "hung"


def test_a_file_that_cannot_be_read_by_its_content_leaves_a_doubt():
    clean, run = (run_of(results={"/a.h5": File(d, d, "\0", 9, lacks="h5py")}) for d in "ab")

    verdict, reason = verdict_of(run, Expectation(clean, clean))

    assert (verdict, "--pip h5py" in reason) == ("unverified", True)


def test_a_second_submission_that_is_refused_has_failed():
    again = run_of(first_submission=1, submit=REJECTED)

    assert verdict_of(again) == ("failed", "The submit command exits with 1.")


def advice(verdict, fault, later, saving="save ckpt", **fields):
    facts = Facts(kept=BEGAN_AGAIN if verdict == "restarted" else None)
    sides = sides_of(*steps(1, 3, saving), "fault", *later)
    baseline = baseline_of(*steps(1, 6, saving), **fields)
    return mitigation(Verdict(verdict), facts, KINDS[fault], sides, baseline)


@pytest.mark.parametrize(
    ("verdict", "fault", "later", "seen"),
    [
        ("restarted", "preempt", ["again"], "it writes /ckpt, but it read none of that"),
        ("restarted", "preempt", ["again"], "-cpi"),
        ("restarted", "preempt", ["again", "load ckpt"], "it opened /ckpt, and still"),
        ("wrong-result", "preempt", ["again"], "The result went wrong in a restart."),
        ("wrong-result", "io-error", ["step 4"], "It exited with 0."),
        ("failed", "preempt", [], "It was not requeued"),
    ],
)
def test_advice_says_what_was_seen(verdict, fault, later, seen):
    said = advice(verdict, fault, later, source="gmx mdrun")

    assert seen in said
    assert ("--requeue" in said) == (not later)


@pytest.mark.parametrize("program", ["python3", "lmp", "R"])
def test_only_python_is_offered_a_python_module(program):
    said = advice("failed", "io-error", [], program=program)

    assert ("slurmfault.mitigations.atomic_save" in said) == (program == "python3")


def test_advice_names_a_file_as_it_is_called():
    assert "writes /chain.h5, but" in advice("restarted", "preempt", ["again"], "save chain.h5")


@pytest.mark.parametrize(
    ("jobs", "source", "is_luck"),
    [(2, "sbatch --array=1-2 job", True), (2, "work || requeue_elsewhere", False), (1, "", False)],
)
def test_several_jobs_that_avoid_no_node_got_away_by_luck(jobs, source, is_luck):
    run = run_of(*steps(1, 4))
    run.jobs = [replace(run.jobs[0], key=JobKey(0, str(task))) for task in range(jobs)]

    facts = doubt_luck(baseline_of(*steps(1, 4), source=source), run, Facts())

    assert bool(facts.doubt) == is_luck


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"unsimulated": ["a kernel"], "hang": "It ran."}, "not-tested"),
        ({"unsimulated": ["a kernel"], "state": "FAILED"}, "not-tested"),
        ({"unsimulated": ["a kernel"], "results": WRONG}, "not-tested"),
        ({"unsimulated": ["a kernel"]}, "survived"),
        ({"unsimulated": ["a probe"], "state": "FAILED"}, "failed"),
    ],
)
def test_what_only_a_trial_cannot_simulate_is_not_held_against_the_job(fields, verdict):
    clean = run_of(unsimulated=["a probe"])

    assert verdict_of(run_of(**fields), Expectation(clean, clean))[0] == verdict


@pytest.mark.parametrize(("busy_share", "seconds"), [(0.1, 360), (0.5, 360), (1, 660)])
def test_trials_that_slow_each_other_get_longer_before_they_count_as_hung(
    monkeypatch, busy_share, seconds
):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.delenv("SLURMFAULT_SLOWDOWN", raising=False)

    assert seconds_for(run_of(seconds=100, busy_share=busy_share), faults=1) == seconds
