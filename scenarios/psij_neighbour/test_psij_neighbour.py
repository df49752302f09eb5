import pytest

from slurmfault import faults, scenario

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.heavy,
    pytest.mark.slurmfault_needs("memory"),
    pytest.mark.slurmfault_site(nodes=1, pip=["psij-python==0.9.11"]),
]


@pytest.fixture(autouse=True)
def client_file(fault_cluster):
    fault_cluster.upload("client.py")


def run_a_greedy_job(cluster):
    cluster.write_text("greedy.sh", "#!/bin/sh\ntail /dev/zero\n")
    assert cluster.sbatch("greedy.sh", "--mem=30M").wait().state == "OUT_OF_MEMORY"


@scenario.control
@pytest.mark.slurmfault_site(nodes=2)  # a cluster of its own: squeue lists earlier tests' jobs
def test_alone_in_the_queue_it_returns(fault_cluster):
    assert fault_cluster.run("python client.py").stdout == "result COMPLETED\n"


@scenario.reproduces
def test_beside_a_killed_job_it_keeps_waiting(fault_cluster):
    run_a_greedy_job(fault_cluster)

    client = fault_cluster.start("python client.py").wait_for(output="Polling error")

    assert fault_cluster.jobs()[1].wait().state == "COMPLETED"
    five_more_polls = faults.CommandDelay("squeue", 0.01, nth=5)
    fault_cluster.inject(five_more_polls).wait(timeout=60)
    assert client.returncode is None
    assert "assert reason in SlurmJobExecutor._REASONS_MAP" in client.output


@scenario.mitigation
def test_knowing_the_reason_it_returns(fault_cluster):
    run_a_greedy_job(fault_cluster)

    assert fault_cluster.run("python client.py --know-oom").stdout == "result COMPLETED\n"
