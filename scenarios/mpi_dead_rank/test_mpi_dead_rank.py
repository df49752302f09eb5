import pytest

from slurmfault import faults, scenario, when

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.slurmfault_site(
        conda=["python=3.12", "mpi4py", "mpich"], config={"MpiDefault": "none"}
    ),
]


def submit(cluster, seconds, *launcher):
    cluster.upload("solve.py", "solve.sbatch")
    return cluster.sbatch("solve.sbatch", args=[str(seconds), *launcher])


def lose_a_rank(cluster, *launcher):
    cluster.inject(faults.Kill(process="solve.py", node="c2"), when.output("is computing"))
    return submit(cluster, 600, *launcher)


@scenario.control("killed-by-signal")
def test_two_living_ranks_finish(fault_cluster):
    job = submit(fault_cluster, 0, "srun", "--mpi=pmi2").wait(timeout=120)

    assert job.state == "COMPLETED"
    assert "result 42" in job.output


@scenario.mitigation
def test_kill_on_bad_exit_ends_the_job_at_once(fault_cluster):
    job = lose_a_rank(fault_cluster, "srun", "--mpi=pmi2", "--kill-on-bad-exit").wait(timeout=120)

    assert job.state == "FAILED"
    assert "task 1: Killed" in job.output


@scenario.mitigation
def test_mpirun_ends_the_job_by_itself(fault_cluster):
    job = lose_a_rank(fault_cluster, "mpirun").wait(timeout=120)

    assert job.state == "FAILED"
    assert "killed-by-signal" in job.signatures


@scenario.reproduces("killed-by-signal", "time-limit")
def test_the_other_rank_waits_until_the_time_limit(fault_cluster):
    job = lose_a_rank(fault_cluster, "srun", "--mpi=pmi2")
    job.wait_for(output="task 1: Killed", timeout=120)

    fault_cluster.inject(faults.TimeLimit())

    assert job.wait(timeout=120).state == "TIMEOUT"
    assert "result" not in job.output
