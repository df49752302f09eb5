import pytest

from slurmfault import faults, scenario

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.heavy,
    # With attrs 26.2, this pydra cannot make a task.
    pytest.mark.slurmfault_site(nodes=1, pip=["pydra==0.25", "attrs==26.1.0"], attribute_cache=0),
]

BANNER = faults.Banner("sbatch", "sbatch: charging project 4711", stream="stdout")


@pytest.fixture(autouse=True)
def files(fault_cluster):
    fault_cluster.upload("client.py", "bin")


@scenario.control
def test_it_finishes_where_sbatch_is_quiet(fault_cluster):
    assert fault_cluster.run("python client.py").stdout == "result 49\n"


@scenario.reproduces
def test_it_asks_about_the_wrong_job_and_abandons_the_right_one(fault_cluster):
    fault_cluster.inject(BANNER)

    client = fault_cluster.run("python client.py")

    assert "Job information not found" in client.stderr
    assert [job.wait().state for job in fault_cluster.jobs()] == ["COMPLETED"]


@scenario.non_fix
def test_parsable_does_not_help(fault_cluster):
    fault_cluster.inject(BANNER)

    assert "Job information not found" in fault_cluster.run("python client.py --parsable").stderr


@scenario.mitigation
def test_a_wrapper_that_keeps_the_last_line_does(fault_cluster):
    fault_cluster.inject(BANNER)

    client = fault_cluster.run("PATH=$PWD/bin:$PATH python client.py")

    assert client.stdout == "result 49\n"
