import pytest

from slurmfault import faults, scenario, when

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.slurmfault_site(conda=["python=3.12", "mpi4py", "mpich"]),
]


def hung(cluster, *options, args=()):
    cluster.upload("sum.py", "sum.sbatch")
    hang = cluster.inject(faults.Hang(rank=1), when.output("step 3 done", path="steps.log"))
    job = cluster.sbatch("sum.sbatch", *options, args=args)
    hang.wait()
    return job


@scenario.control("time-limit", "no-progress")
def test_the_watchdog_leaves_a_healthy_job_alone(fault_cluster):
    fault_cluster.upload("sum.py", "sum.sbatch")

    job = fault_cluster.sbatch("sum.sbatch", args=["1800"]).wait()

    assert (job.state, job.output) == ("COMPLETED", "total 110\n")


@scenario.reproduces("time-limit")
def test_the_job_sits_until_its_time_limit_and_says_nothing(fault_cluster):
    job = hung(fault_cluster)

    fault_cluster.inject(faults.TimeLimit())

    assert [attempt.state for attempt in job.wait().attempts] == ["TIMEOUT"]
    assert "step 5" not in fault_cluster.read_text("steps.log")
    assert "Traceback" not in job.output


@scenario.mitigation("time-limit")
def test_a_watchdog_requeues_it_and_it_resumes(fault_cluster):
    job = hung(fault_cluster, args=["8"]).wait()

    assert [attempt.state for attempt in job.attempts] == ["REQUEUED", "COMPLETED"]
    assert job.output.endswith("total 110\n")


@scenario.non_fix("no-progress")
def test_with_no_requeue_the_watchdog_only_shows_the_place_and_ends_the_job(fault_cluster):
    job = hung(fault_cluster, "--no-requeue", args=["8"]).wait()

    assert [attempt.state for attempt in job.attempts] == ["FAILED"]
    assert "rank 1 on c2 has made no progress for 8 seconds. Its state is t" in job.output
    assert 'sum.py", line 20 in <module>' in job.output  # rank 0, in allreduce
