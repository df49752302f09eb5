import re

import pytest

from slurmfault import faults, scenario, when

RESULT = '{"step": 20, "total": 210}'
ENDLESS = ["1000000"]


@pytest.fixture(autouse=True)
def files(fault_cluster):
    fault_cluster.upload("train.py", "plain.sbatch", "warned.sbatch")


@scenario.control("time-limit")
def test_a_job_within_its_limit_completes(fault_cluster):
    job = fault_cluster.sbatch("plain.sbatch", args=["20"]).wait(timeout=60)

    assert job.state == "COMPLETED"
    assert fault_cluster.read_text("result.json") == RESULT


@scenario.reproduces("time-limit")
def test_after_48_hours_the_job_is_killed_and_not_requeued(fault_cluster):
    fault_cluster.inject(faults.TimeLimit(), when.output("step 3 done"))

    job = fault_cluster.sbatch("plain.sbatch", args=ENDLESS).wait(timeout=60)

    assert [attempt.state for attempt in job.attempts] == ["TIMEOUT"]
    assert "DUE TO TIME LIMIT" in job.output
    assert fault_cluster.run("ls *.json").stdout == ""


@scenario.non_fix("time-limit")
def test_a_warning_for_steps_misses_a_program_outside_srun(fault_cluster):
    fault_cluster.inject(faults.TimeLimit(time_to_act=1), when.output("step 3 done"))

    job = fault_cluster.sbatch("plain.sbatch", "--signal=USR1@120", args=ENDLESS).wait(timeout=60)

    assert job.state == "TIMEOUT"
    assert fault_cluster.run("ls *.json").stdout == ""


@scenario.non_fix
def test_a_warning_for_the_shell_kills_it_without_exec(fault_cluster):
    fault_cluster.inject(faults.TimeLimit(time_to_act=60), when.output("step 3 done"))

    job = fault_cluster.sbatch("plain.sbatch", "--signal=B:USR1@120", args=ENDLESS).wait(timeout=90)

    assert (job.state, job.exit_code) == ("FAILED", 128 + 10)  # SIGUSR1
    assert fault_cluster.run("ls *.json").stdout == ""


@scenario.mitigation("time-limit")
def test_a_checkpoint_and_a_requeue_on_the_warning_finish_the_work(fault_cluster):
    fault_cluster.inject(faults.TimeLimit(time_to_act=60), when.output("step 3 done"))

    job = fault_cluster.sbatch("warned.sbatch", args=["20"]).wait(timeout=90)

    assert [attempt.state for attempt in job.attempts] == ["REQUEUED", "COMPLETED"]
    assert re.findall(r"step (\d+) done", job.output) == [str(step) for step in range(1, 21)]
    assert fault_cluster.read_text("result.json") == RESULT
