import pytest

from slurmfault import scenario

pytestmark = pytest.mark.slurmfault_site(partitions=["p1"])


def submit(cluster, arguments):
    cluster.upload("submit.sh", "train.sbatch", "full_path.sbatch", "train.py")
    assert cluster.run(f"bash submit.sh {arguments}").returncode == 0
    (job,) = cluster.jobs()
    return job.wait(timeout=60)


@scenario.control("command-not-found")
def test_one_node_works(fault_cluster):
    job = submit(fault_cluster, "p1 4 resnet")

    assert job.state == "COMPLETED"
    assert "resnet on c1: norm 5.0" in job.output


@scenario.reproduces("command-not-found")
def test_two_nodes_cannot_find_python(fault_cluster):
    job = submit(fault_cluster, "p1 8 resnet")

    assert (job.state, job.exit_code) == ("FAILED", 2)
    assert job.attempts[0].nodes == ("c1", "c2")
    assert job.output.count("execve(): python: No such file or directory") == 8


@scenario.non_fix("missing-shared-library")
def test_the_full_path_to_python_fails_on_the_modules_library(fault_cluster):
    job = submit(fault_cluster, "p1 8 resnet list full_path.sbatch")

    assert job.state == "FAILED"
    assert "OSError: libgslcblas.so.0: cannot open shared object file" in job.output


@scenario.mitigation("command-not-found", "missing-shared-library")
@pytest.mark.parametrize("way", ["all", "exported"])
def test_exporting_everything_works_on_two_nodes(fault_cluster, way):
    job = submit(fault_cluster, f"p1 8 resnet {way}")

    assert job.state == "COMPLETED"
    assert job.output.count("resnet on c1: norm 5.0") == 4
    assert job.output.count("resnet on c2: norm 5.0") == 4
