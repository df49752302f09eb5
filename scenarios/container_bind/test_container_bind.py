import pytest

from slurmfault import scenario

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.slurmfault_needs("user-namespaces"),
    pytest.mark.slurmfault_site(conda=["apptainer"]),
]

COUNT = "3 /shared/work/data/reads.txt\n"
IMAGE = "/shared/work/tools.sif"


@pytest.fixture
def run(fault_cluster):
    fault_cluster.upload("build.sh", "count.sbatch")
    built = fault_cluster.run("bash build.sh && mkdir data run && seq 3 > data/reads.txt")
    assert built.returncode == 0, built.stderr

    def run(*args, folder="run"):
        job = fault_cluster.sbatch("count.sbatch", f"--chdir=/shared/work/{folder}", args=args)
        return job.wait(timeout=120)

    return run


@scenario.control("container-start")
def test_a_file_below_the_working_folder_is_visible(run):
    assert run(IMAGE, folder=".").output == COUNT


class TestNotBound:
    @scenario.reproduces
    def test_a_file_that_the_node_has_is_missing_in_the_container(self, fault_cluster, run):
        job = run(IMAGE)

        assert job.state == "FAILED"
        assert "reads.txt: No such file or directory" in job.output
        assert fault_cluster.run("wc -l /shared/work/data/reads.txt", on="c1").stdout == COUNT

    @scenario.mitigation
    def test_binding_its_folder(self, run):
        job = run(IMAGE, "--bind", "/shared/work/data")

        assert (job.state, job.output) == ("COMPLETED", COUNT)


class TestMissingSource:
    BINDS = "/shared/work/data,/shared/work/results"

    @scenario.reproduces("container-start")
    def test_a_folder_to_bind_does_not_exist_yet(self, run):
        job = run(IMAGE, "--bind", self.BINDS)

        assert (job.state, job.exit_code) == ("FAILED", 255)
        assert "mount source /shared/work/results doesn't exist" in job.output

    @scenario.mitigation("container-start")
    def test_making_it_before_the_container_starts(self, fault_cluster, run):
        fault_cluster.run("mkdir results")

        assert run(IMAGE, "--bind", self.BINDS).output == COUNT


class TestMissingImage:
    @scenario.reproduces("container-start")
    def test_the_images_path_is_relative_to_another_folder(self, run):
        job = run("tools.sif", "--bind", "/shared/work/data")

        assert (job.state, job.exit_code) == ("FAILED", 255)

    @scenario.mitigation("container-start")
    def test_giving_its_full_path(self, run):
        assert run(IMAGE, "--bind", "/shared/work/data").output == COUNT
