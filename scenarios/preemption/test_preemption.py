import re

import pytest

from slurmfault import faults, scenario, when

RESULT = '{"step": 20, "total": 210}'


def run(cluster, script, *, preempted=True):
    cluster.upload("train.py", script)
    if preempted:
        cluster.inject(faults.Preempt(), when.output("step 3 done"))
    return cluster.sbatch(script).wait(timeout=90)


def resumed_at(attempt):
    return int(re.search(r"starting after step (\d+)", attempt.output)[1])


@scenario.control("preempted")
def test_left_alone_the_job_runs_once(fault_cluster):
    job = run(fault_cluster, "plain.sbatch", preempted=False)

    assert [attempt.state for attempt in job.attempts] == ["COMPLETED"]
    assert fault_cluster.read_text("result.json") == RESULT


@scenario.reproduces("preempted")
def test_a_preempted_job_starts_over_and_overwrites_the_evidence(fault_cluster):
    job = run(fault_cluster, "plain.sbatch")

    first, second = job.attempts
    assert first.state == "PREEMPTED"
    assert "DUE TO PREEMPTION" in first.output
    assert resumed_at(second) == 0
    assert "DUE TO PREEMPTION" not in job.output


@scenario.mitigation
def test_regular_checkpoints_keep_the_work_with_no_warning(fault_cluster):
    job = run(fault_cluster, "each_step.sbatch")

    first, second = job.attempts
    assert (first.state, second.state) == ("PREEMPTED", "COMPLETED")
    assert resumed_at(second) == 3
    assert "DUE TO PREEMPTION" in job.output
    assert fault_cluster.read_text("result.json") == RESULT


@scenario.mitigation
@pytest.mark.slurmfault_site(grace_time=60, preempt_signal=True)
def test_with_a_grace_time_one_checkpoint_on_the_signal_is_enough(fault_cluster):
    job = run(fault_cluster, "on_signal.sbatch")

    # These releases take the next exit for part of the grace time, and run the job once more.
    spare = ["PREEMPTED"] if fault_cluster.slurm in ("24.11", "25.11") else []
    assert [attempt.state for attempt in job.attempts] == ["REQUEUED", *spare, "COMPLETED"]
    assert job.output.count("step 20 done") == 1
    first, second = job.attempts[:2]
    assert "preempted" in first.signatures
    assert resumed_at(second) >= 3
    assert fault_cluster.read_text("result.json") == RESULT


@scenario.non_fix("preempted")
@pytest.mark.slurmfault_site(preempt_mode="cancel")
def test_the_requeue_flag_does_not_help_where_preemption_cancels(fault_cluster):
    job = run(fault_cluster, "each_step.sbatch")

    assert [attempt.state for attempt in job.attempts] == ["PREEMPTED"]
    assert "step 20 done" not in job.output
