import pytest

from slurmfault import faults, scenario, when

# The controller cannot find the node either, and the shortened timer would give it up.
pytestmark = pytest.mark.slurmfault_site(dns=True, config={"SlurmdTimeout": 300})


def submit(cluster, tries):
    cluster.upload("steps.sbatch")
    return cluster.sbatch("steps.sbatch", args=[str(tries)])


def outage(cluster, until):
    cluster.inject(faults.Outage("dns"), when.output("between the steps"), until=until)


@scenario.control("name-lookup")
def test_both_steps_run(fault_cluster):
    assert submit(fault_cluster, 0).wait().output.endswith("second step\n")


@scenario.reproduces("name-lookup")
def test_a_short_outage_ends_the_job(fault_cluster):
    outage(fault_cluster, until=when.after("srun"))

    job = submit(fault_cluster, 0).wait()

    assert job.state == "FAILED"
    assert "second step" not in job.output


@scenario.mitigation
def test_waiting_until_a_step_can_start(fault_cluster):
    outage(fault_cluster, until=when.output("Slurm is out of reach"))

    job = submit(fault_cluster, 30).wait()

    assert job.state == "COMPLETED"
    assert job.output.endswith("second step\n")
