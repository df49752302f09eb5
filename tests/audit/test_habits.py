"""Small clients with one habit each, under the fault that shows it. `make heavy` tries them all."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from slurmfault._audit.auditor import PATIENCE, Auditor
from slurmfault._audit.kinds import KINDS
from slurmfault._trials.request import Request

CLIENTS = Path(__file__).with_name("clients")
# Without a fault these do just what another does, whose clean runs they can share.
LIKE_CAREFUL = """RetriesBlindly BelievesSbatch CancelsBeforeItRetries TakesTheFirstNumber
TakesAnErrorForTheEnd TrustsTheQueue WaitsForCompleted WaitsForAnEmptyQueue NeverCancels
ResubmitsWhatSlurmRequeues LooksOnlyOnce"""
LIKE = dict.fromkeys(LIKE_CAREFUL.split(), "Careful")
LIKE |= dict.fromkeys(("NeedsSacct", "GivesUpOnSacct"), "Sacct")


def request_for(habit):
    return Request(command=["python3", "client.py", habit], folder=CLIENTS, results=["out-*.txt"])


@functools.cache
def auditor_of(habit):
    auditor = Auditor(request_for(habit), patience=PATIENCE, slurm=None)
    with ThreadPoolExecutor(1) as pool:
        auditor.run_cleanly(pool, times=1)
    return auditor


def trial_of(habit, fault, expected):
    auditor = auditor_of(LIKE.get(habit, habit))
    auditor.request = request_for(habit)
    auditor.patience = 4 if expected == "hung" else PATIENCE  # only a hang has to wait it out
    return auditor.trial(fault)


def heavy(*values):
    return pytest.param(*values, marks=pytest.mark.heavy)


@pytest.mark.parametrize(
    ("habit", "fault", "verdict"),
    [
        ("RetriesBlindly", "sbatch-timeout", "duplicate-job"),
        ("TakesTheFirstNumber", "banner", "duplicate-job"),
        ("TrustsTheQueue", "time-limit", "false-success"),
        ("WaitsForCompleted", "job-purged", "hung"),
        ("LooksOnlyOnce", "late-output", "duplicate-job"),
        ("NeverCancels", "interrupt", "orphan-job"),
        ("TakesAnErrorForTheEnd", "controller-outage", "duplicate-job"),
        heavy("WaitsForAnEmptyQueue", "neighbours", "hung"),
        heavy("ResubmitsWhatSlurmRequeues", "preempt", "duplicate-job"),
        heavy("GivesUpOnSacct", "accounting-outage", "orphan-job"),
        heavy("NeedsSacct", "no-accounting", "hung"),
        heavy("BelievesSbatch", "sbatch-timeout", "orphan-job"),
        heavy("TrustsTheQueue", "oom", "false-success"),
        heavy("WaitsForCompleted", "preempt-cancel", "hung"),
        heavy("ResubmitsWhatSlurmRequeues", "node-loss", "duplicate-job"),
    ],
)
def test_a_bad_habit_is_found(habit, fault, verdict):
    trial = trial_of(habit, fault, verdict)

    assert trial.verdict == verdict, trial.reason


@pytest.mark.parametrize(
    ("habit", "fault", "verdict"),
    [
        ("Careful", "preempt-cancel", "correct"),
        ("Careful", "interrupt", "gave-up"),
        ("TrustsTheQueue", "late-output", "correct"),  # it never looks, and the result is there
        ("CancelsBeforeItRetries", "sbatch-timeout", "correct"),
        heavy("Sacct", "accounting-outage", "correct"),
        heavy("SlowPoller", "time-limit", "correct"),
        heavy("SbatchWait", "controller-outage", "correct"),
        heavy("SbatchWait", "interrupt", "gave-up"),
        heavy("Srun", "preempt", "correct"),
        heavy("Srun", "interrupt", "gave-up"),
        heavy("Array", "oom", "correct"),
        heavy("Array", "sbatch-timeout", "correct"),
        heavy("SeveralJobs", "preempt-cancel", "correct"),
        heavy("OneAfterAnother", "time-limit", "correct"),
        heavy("Scontrol", "job-purged", "correct"),
        heavy("OnlyFiles", "late-output", "correct"),
        heavy("OnlyFiles", "controller-outage", "correct"),
        heavy("OnlySubmits", "banner", "correct"),
        heavy("OnlySubmits", "preempt-cancel", "not-tested"),
    ],
)
def test_a_good_habit_gets_no_finding(habit, fault, verdict):
    trial = trial_of(habit, fault, verdict)

    assert trial.verdict == verdict, trial.reason


@pytest.mark.heavy
@pytest.mark.parametrize("fault", KINDS)
def test_the_careful_client_outlasts_every_fault(fault):
    expected = {"interrupt": "gave-up", "accounting-outage": "not-tested"}.get(fault, "correct")

    trial = trial_of("Careful", fault, expected)

    assert trial.verdict == expected, trial.reason
