import pytest

from slurmfault import faults, scenario, when

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(nodes=1, pip=["psij-python==0.9.11"], preempt_mode="cancel"),
]


@pytest.fixture(autouse=True)
def client_file(fault_cluster):
    fault_cluster.upload("client.py")


@scenario.control
@pytest.mark.slurmfault_site(nodes=2)  # a cluster of its own: squeue lists earlier tests' jobs
def test_an_undisturbed_job_is_reported(fault_cluster):
    assert fault_cluster.run("python client.py 0").stdout == "result COMPLETED\n"


@scenario.reproduces
def test_a_preempted_job_is_not(fault_cluster):
    fault_cluster.inject(faults.Preempt(), when.job_state("RUNNING"))

    client = fault_cluster.start("python client.py 600").wait_for(output="Polling error")

    assert fault_cluster.jobs()[0].wait().state == "PREEMPTED"
    five_more_polls = faults.CommandDelay("squeue", 0.01, nth=5)
    fault_cluster.inject(five_more_polls).wait(timeout=60)
    assert client.returncode is None
    assert "assert reason in SlurmJobExecutor._REASONS_MAP" in client.output


@scenario.mitigation
def test_taking_any_reason_it_reports_the_failure(fault_cluster):
    fault_cluster.inject(faults.Preempt(), when.job_state("RUNNING"))

    assert fault_cluster.run("python client.py 600 --any-reason").stdout == "result FAILED\n"
