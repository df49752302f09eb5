import pytest

from slurmfault import scenario

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.slurmfault_site(
        conda=["python=3.12", "mpi4py", "mpich"], config={"MpiDefault": "none"}
    ),
]

ONE_WORLD = ["rank 0 of 2: total 3", "rank 1 of 2: total 3"]


def run(cluster, *launcher, env=None):
    cluster.upload("total.py", "total.sbatch")
    return cluster.sbatch("total.sbatch", args=launcher, env=env).wait(timeout=120)


def lines(job):
    return sorted(job.output.splitlines())


@scenario.control("mpi-singletons", "mpi-launch", "mpi-fabric")
def test_the_librarys_own_launcher_makes_one_world(fault_cluster):
    assert lines(run(fault_cluster, "mpirun")) == ONE_WORLD


class TestNoPmi:
    @scenario.reproduces("mpi-singletons")
    def test_under_a_plain_srun_the_job_completes_with_a_wrong_total(self, fault_cluster):
        job = run(fault_cluster, "srun")

        assert (job.state, job.exit_code) == ("COMPLETED", 0)
        assert lines(job) == ["rank 0 of 1: total 1"] * 2

    @scenario.mitigation("mpi-singletons")
    def test_naming_the_interface_that_the_library_speaks(self, fault_cluster):
        assert lines(run(fault_cluster, "srun", "--mpi=pmi2")) == ONE_WORLD


class TestMissingPlugin:
    @scenario.reproduces("mpi-launch")
    def test_the_script_names_a_plugin_of_another_site(self, fault_cluster):
        job = run(fault_cluster, "srun", "--mpi=pmix_v1")

        assert job.state == "FAILED"
        assert "rank" not in job.output

    @scenario.mitigation("mpi-launch")
    def test_choosing_one_that_srun_lists(self, fault_cluster):
        assert "pmi2" in fault_cluster.run("srun --mpi=list 2>&1").stdout

        assert lines(run(fault_cluster, "srun", "--mpi=pmi2")) == ONE_WORLD


class TestFabric:
    """Settings from a site with InfiniBand, for either of the libraries that MPICH can use."""

    @scenario.reproduces("mpi-fabric")
    def test_the_script_names_a_network_that_the_nodes_lack(self, fault_cluster):
        infiniband = {"FI_PROVIDER": "verbs", "UCX_TLS": "rc"}

        job = run(fault_cluster, "srun", "--mpi=pmi2", env=infiniband)

        assert job.state == "FAILED"
        assert "total" not in job.output

    @scenario.mitigation("mpi-fabric")
    def test_running_over_tcp(self, fault_cluster):
        tcp = {"FI_PROVIDER": "tcp", "UCX_TLS": "tcp,self,sm"}

        assert lines(run(fault_cluster, "srun", "--mpi=pmi2", env=tcp)) == ONE_WORLD
