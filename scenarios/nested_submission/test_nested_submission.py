import pytest

from slurmfault import scenario


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload("parent.sbatch", "child.sbatch")
    return fault_cluster


def child_of(cluster, parent_options, *arguments):
    parent = cluster.sbatch("parent.sbatch", *parent_options, args=arguments).wait(timeout=60)
    assert parent.state == "COMPLETED"
    return cluster.jobs()[1].wait(timeout=60)


@scenario.control("memory-options-conflict", "step-creation-blocked")
def test_the_child_runs_when_it_is_submitted_from_the_login_node(cluster):
    assert cluster.sbatch("child.sbatch", "--mem=500M").wait(timeout=60).output == "child done\n"


class TestMemory:
    @scenario.reproduces("memory-options-conflict")
    def test_srun_sees_the_memory_requests_of_both_jobs(self, cluster):
        child = child_of(cluster, ["--mem=500M"], "inherited", "--mem-per-cpu=500M")

        assert child.state == "FAILED"
        assert "SLURM_MEM_PER_NODE are mutually exclusive" in child.output

    @scenario.mitigation("memory-options-conflict")
    def test_unsetting_the_parents_variables(self, cluster):
        child = child_of(cluster, ["--mem=500M"], "clean", "--mem-per-cpu=500M")

        assert (child.state, child.output) == ("COMPLETED", "child done\n")


class TestTasks:
    @scenario.reproduces("step-creation-blocked")
    def test_srun_asks_for_the_parents_number_of_tasks(self, cluster):
        child = child_of(cluster, ["--ntasks=4"], "inherited")

        assert child.state == "FAILED"
        assert "More processors requested than permitted" in child.output

    @scenario.mitigation("step-creation-blocked")
    def test_unsetting_the_parents_variables(self, cluster):
        child = child_of(cluster, ["--ntasks=4"], "clean")

        assert (child.state, child.output) == ("COMPLETED", "child done\n")


class TestEndedJob:
    @pytest.fixture
    def old_shell(self, cluster):
        """The variable that a tmux session keeps from the allocation in which it was started."""
        return {"SLURM_JOB_ID": cluster.sbatch("child.sbatch").wait(timeout=60).id}

    @scenario.reproduces("allocation-expired")
    def test_srun_looks_for_the_old_allocation(self, cluster, old_shell):
        result = cluster.run("srun echo started", env=old_shell)

        assert (result.returncode, result.stdout) == (1, "")

    @scenario.mitigation("allocation-expired")
    def test_unsetting_the_jobs_id(self, cluster, old_shell):
        result = cluster.run("unset SLURM_JOB_ID; srun echo started", env=old_shell)

        assert result.stdout == "started\n"
