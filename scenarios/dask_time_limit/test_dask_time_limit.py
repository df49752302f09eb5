import pytest

from slurmfault import DeadlineExceeded, faults, scenario, when

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.slurmfault_site(
        conda=["python=3.11"],
        pip=["dask-jobqueue==0.9.0", "dask==2026.11.0", "distributed==2026.11.0"],
    ),
]

FIRST_TASK = when.output("squaring")


@pytest.fixture(autouse=True)
def client_file(fault_cluster):
    fault_cluster.upload("client.py")


def assert_it_waits_on_after_its_first_job(cluster, arguments):
    client = cluster.start(f"python client.py {arguments}")
    cluster.run("until compgen -G 'slurm-*.out'; do sleep 0.2; done")
    cluster.jobs()[0].wait()
    with pytest.raises(DeadlineExceeded):  # ten times what dask needs to replace a job
        client.wait(timeout=10)


@scenario.control("time-limit")
def test_two_workers_finish_within_the_limit(fault_cluster):
    assert fault_cluster.run("python client.py 10 2").stdout == "result 285\n"


@scenario.reproduces("time-limit")
def test_a_job_of_two_workers_is_not_replaced(fault_cluster):
    fault_cluster.inject(faults.TimeLimit(), FIRST_TASK)

    assert_it_waits_on_after_its_first_job(fault_cluster, "10 2")

    assert [job.state for job in fault_cluster.jobs()] == ["TIMEOUT"]


@scenario.non_fix
def test_nor_is_it_when_its_workers_retire_in_time(fault_cluster):
    assert_it_waits_on_after_its_first_job(fault_cluster, "1000 2 --lifetime 5s")

    (job,) = fault_cluster.jobs()
    assert job.state == "COMPLETED"
    assert "worker-lifetime-reached" in job.output


@scenario.mitigation
def test_a_job_of_one_worker_is_replaced(fault_cluster):
    fault_cluster.inject(faults.TimeLimit(), FIRST_TASK)

    client = fault_cluster.run("python client.py 10 1")

    assert client.stdout == "result 285\n"
    first, _replacement = fault_cluster.jobs()
    assert first.state == "TIMEOUT"
