import pytest

from slurmfault import scenario

pytestmark = [pytest.mark.third_party, pytest.mark.slurmfault_site(conda=["python=3.12", "conda"])]


@pytest.fixture
def cluster(fault_cluster):
    """The user has an empty environment, and conda's own lines in .bashrc."""
    fault_cluster.upload("plain.sbatch", "hooked.sbatch")
    result = fault_cluster.run(
        "mkdir -p analysis/conda-meta && touch analysis/conda-meta/history"
        " && conda shell.bash hook >> ~/.bashrc"
    )
    assert result.returncode == 0, result.stderr
    return fault_cluster


@scenario.control("conda-not-initialized")
def test_the_same_lines_work_in_an_interactive_shell(cluster):
    assert cluster.run("bash -i plain.sbatch").stdout == "active: analysis\n"


@scenario.reproduces("conda-not-initialized")
def test_a_batch_script_does_not_read_bashrc(cluster):
    assert cluster.sbatch("plain.sbatch").wait(timeout=120).state == "FAILED"


@scenario.mitigation("conda-not-initialized")
def test_defining_the_shell_function_in_the_script(cluster):
    job = cluster.sbatch("hooked.sbatch").wait(timeout=120)

    assert (job.state, job.output) == ("COMPLETED", "active: analysis\n")
