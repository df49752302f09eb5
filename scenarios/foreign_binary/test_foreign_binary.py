import pytest

from slurmfault import scenario


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload("Makefile", "main.c", "solver.c", "mask.c", "run.sbatch")
    return fault_cluster


def build(cluster, command):
    result = cluster.run(command)
    assert result.returncode == 0, result.stderr


def run(cluster, *command, libraries="lib"):
    job = cluster.sbatch("run.sbatch", args=command, env={"LD_LIBRARY_PATH": libraries})
    return job.wait(timeout=60)


@scenario.control("missing-shared-library", "glibc-version", "illegal-instruction")
def test_a_program_that_was_built_here_runs(cluster):
    build(cluster, "make -s")

    assert run(cluster, "./solve").output == "answer 42\n"


class TestLoginOnly:
    @pytest.fixture(autouse=True)
    def _installed_on_the_login_node(self, cluster):
        build(cluster, "make -s LIB=/tmp/solver && LD_LIBRARY_PATH=/tmp/solver ./solve")

    @scenario.reproduces("missing-shared-library")
    def test_the_library_is_on_the_login_node_only(self, cluster):
        job = run(cluster, "./solve", libraries="/tmp/solver")

        assert (job.state, job.exit_code) == ("FAILED", 127)

    @scenario.mitigation("missing-shared-library")
    def test_copying_it_to_the_shared_filesystem(self, cluster):
        build(cluster, "cp -r /tmp/solver lib")

        assert run(cluster, "./solve").output == "answer 42\n"


class TestSymbol:
    @pytest.fixture(autouse=True)
    def _two_versions(self, cluster):
        build(cluster, "make -s solve old/libsolver.so")

    @scenario.reproduces("missing-shared-library")
    def test_an_older_version_comes_first_on_the_path(self, cluster):
        job = run(cluster, "./solve", libraries="old:lib")

        assert job.state == "FAILED"
        assert "undefined symbol: solve" in job.output

    @scenario.mitigation("missing-shared-library")
    def test_putting_the_version_of_the_build_first(self, cluster):
        assert run(cluster, "./solve", libraries="lib:old").output == "answer 42\n"


class TestGlibc:
    @scenario.reproduces("glibc-version")
    def test_a_prebuilt_program_needs_a_newer_glibc(self, cluster):
        build(cluster, "make -s prebuilt")

        job = run(cluster, "./prebuilt")

        assert job.state == "FAILED"
        assert "version `GLIBC_2.99' not found" in job.output

    @scenario.mitigation("glibc-version")
    def test_building_it_from_source_on_a_node(self, cluster):
        job = run(cluster, "sh", "-c", "make -s && ./solve")

        assert (job.state, job.output) == ("COMPLETED", "answer 42\n")


@pytest.mark.slurmfault_needs("x86-64")
class TestCpu:
    @scenario.reproduces("illegal-instruction")
    def test_the_program_was_built_for_another_cpu(self, cluster):
        build(cluster, "gcc -O2 -march=bdver2 mask.c -o mask")

        job = run(cluster, "./mask", "43")

        assert (job.state, job.exit_code) == ("FAILED", 132)

    @scenario.mitigation("illegal-instruction")
    def test_building_for_what_every_node_has(self, cluster):
        build(cluster, "gcc -O2 -march=x86-64 mask.c -o mask")

        assert run(cluster, "./mask", "43").output == "answer 40\n"
