import pytest

from slurmfault import faults, scenario, when

site = pytest.mark.slurmfault_site
pytestmark = [pytest.mark.third_party, site(conda=["python=3.11"], preempt_mode="cancel")]


@pytest.fixture(autouse=True)
def preemption(fault_cluster):
    fault_cluster.upload("client.py")
    return fault_cluster.inject(faults.Preempt(), when.output("block starting"))


@scenario.control
@site(pip=["parsl==2024.8.19"])
def test_with_accounting_2024_8_19_replaces_the_lost_block(fault_cluster):
    client = fault_cluster.run("python client.py")

    assert client.stdout == "result 49\n"
    first, *replacements = fault_cluster.jobs()
    assert first.state == "PREEMPTED"
    assert replacements


@scenario.reproduces
@site(pip=["parsl==2024.8.19"], accounting=False)
def test_without_accounting_2024_8_19_keeps_waiting_for_it(fault_cluster, preemption):
    client = fault_cluster.start("python client.py")
    preemption.wait()
    fault_cluster.jobs()[0].wait()

    five_more_polls = faults.CommandDelay("sacct", 0.01, nth=5)
    fault_cluster.inject(five_more_polls).wait(timeout=60)

    assert "sacct failed" in fault_cluster.run("cat runinfo/000/parsl.log").stdout
    assert (client.returncode, "result" in client.output) == (None, False)
    assert [job.state for job in fault_cluster.jobs()] == ["PREEMPTED"]


@scenario.mitigation
@site(pip=["parsl==2024.8.26"], accounting=False)
def test_2024_8_26_falls_back_to_squeue_and_replaces_it(fault_cluster):
    client = fault_cluster.run("python client.py")

    assert client.stdout == "result 49\n"
    first, *replacements = fault_cluster.jobs()
    assert first.state == "PREEMPTED"
    assert replacements
