import pytest

from slurmfault import faults, scenario, when

pytestmark = [pytest.mark.third_party, pytest.mark.slurmfault_site(nodes=1, conda=["python=3.11"])]


def submitit(version):
    # These two import pkg_resources without depending on it.
    return pytest.mark.slurmfault_site(pip=[f"submitit=={version}", "setuptools==79.0.1"])


def run(cluster, *, preempted=True):
    cluster.upload("client.py")
    if preempted:
        # Forty polls outlast the 15 s for which submitit looks for a finished job's result.
        still_waiting = when.before("sacct", nth=40)
        cluster.inject(faults.Preempt(), when.output("at work"), until=still_waiting)
    return cluster.run(f"python client.py {600 if preempted else 0}", timeout=180)


@scenario.control
@submitit("1.5.2")
def test_1_5_2_returns_the_result_of_an_undisturbed_job(fault_cluster):
    client = run(fault_cluster, preempted=False)

    assert client.stdout.endswith("result 42\n")


@scenario.reproduces("preempted", "workflow-task-vanished")
@submitit("1.5.2")
def test_1_5_2_gives_up_on_a_job_that_will_run_again(fault_cluster):
    client = run(fault_cluster)

    assert "UncompletedJobError" in client.stderr
    assert "has not produced any output (state: PREEMPTED)" in client.stderr
    assert [job.state for job in fault_cluster.jobs()] == ["PENDING"]


@scenario.mitigation
@submitit("1.5.3")
def test_1_5_3_waits_for_the_next_attempt(fault_cluster):
    client = run(fault_cluster)

    assert "PREEMPTED" in client.stdout
    assert client.stdout.endswith("result 42\n")
    (job,) = fault_cluster.jobs()
    assert [attempt.state for attempt in job.wait().attempts] == ["PREEMPTED", "COMPLETED"]
