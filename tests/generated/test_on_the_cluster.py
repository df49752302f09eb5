"""A small sample of generated jobs and clients. `make verdicts` runs a large one."""

import pytest

from slurmfault._audit.kinds import KINDS

from . import clients, jobs, measure
from .clients import Client
from .jobs import Job

# Each of these once had a wrong verdict, or none.
KNOWN_JOBS = [
    Job("skips-warm-up", "numbered", warm_up=4),
    Job("resumes", "sqlite", "dates"),
    Job("ignores", prints="own-log"),
    Job("resumes", side_files=True, fault="kill-mid-write"),
    Job("whole-budget", "ledger", fault="node-loss", no_requeue=True),
    Job("resumes", warm_up=4, fault="kill-mid-write", flaw="removes-first"),
    Job("resumes", "mapped", "nothing", "computes"),
]
GRAY_JOBS = [
    Job("resumes", fault="hang", guard="monitors"),
    Job("resumes", fault="hang", guard="watchdog"),
    Job("loses", "ledger", fault="bad-node", guard="goes-elsewhere"),
    Job("resumes", works="computes", fault="slow-node", guard="hurries"),
    Job("resumes", "numbered", fault="corrupt-checkpoint", guard="catches"),
    Job("resumes", "numbered", fault="corrupt-checkpoint", guard="checksums"),
]
KNOWN_CLIENTS = [
    Client("RetriesBlindly", "Probes", "sbatch-timeout", "duplicate-job"),
    Client("Careful", "Template", "sbatch-timeout", "correct"),
    Client("Careful", "NamesByJobId", "preempt-cancel", "correct"),
    Client("Careful", "Appends", "preempt", "correct"),
    Client("GivesUpOnSqueue", "Waits", "controller-outage", "gave-up"),
    Client("Careful", "SubmitsAChain", "time-limit", "gave-up"),
    Client("LeavesDependents", "SubmitsAChain", "preempt-cancel", "orphan-job"),
    Client("ResubmitsWhatSlurmRequeues", "Waits", "node-loss", "duplicate-job"),
    Client("GivesUpOnSacct", "Waits", "accounting-outage", "orphan-job"),
    Client("Careful", "Waits", "no-accounting", "correct"),
    Client("Careful", "Waits", "neighbours", "correct"),
    Client("Careful", "Waits", "oom", "correct"),
    Client("AvoidsNodes", "Waits", "bad-node", "correct"),
    Client("LeavesStragglers", "Waits", "hang", "orphan-job"),
    Client("Careful", "MonitoredWorkers", "hang", "not-tested"),
    Client("ResubmitsAtAnError", "OverSsh", "connection-loss", "duplicate-job"),
]
CLIENTS = [*KNOWN_CLIENTS, *map(clients.draw, (4, 16, 17, 18, 19, 24, 25))]


def test_each_fault_of_audit_has_a_client():
    assert {client.fault for client in CLIENTS} == set(KINDS)


def test_a_job_that_times_out_has_failed_although_its_second_sbatch_ends():
    job = Job("resumes", works="computes", fault="slow-node", guard="times-out", is_array=True)
    whole = [["1", "start"], ["1", "end", job.right_answer]]

    assert job.truth(whole, "1")[0] == "survived"
    assert job.truth([["1", "start"], ["1", "timeout"], *whole], "1")[0] == "failed"


@pytest.mark.engine
@pytest.mark.parametrize(
    "job", [*KNOWN_JOBS, *GRAY_JOBS], ids=lambda job: f"{job.habit}-{job.store}-{job.fault}"
)
def test_a_job_gets_its_verdict_and_its_figure(job):
    outcome = measure.outcome_of_job(job)

    assert outcome.trial.verdict == outcome.truth, outcome
    assert (outcome.trial.kept or 0) == pytest.approx(outcome.kept or 0, abs=0.35), outcome


@pytest.mark.engine
@pytest.mark.parametrize("seed", range(5))
def test_no_drawn_job_gets_a_false_verdict(seed):
    outcome = measure.outcome_of_job(jobs.draw(seed))

    assert not outcome.is_false, outcome


@pytest.mark.engine
@pytest.mark.parametrize("client", CLIENTS, ids="-".join)
def test_a_client_gets_its_verdict(client):
    outcome = measure.outcome_of_client(client)

    assert outcome.trial.verdict == outcome.truth, outcome
