from slurmfault import scenario

DEEP = "/tmp/projects/single-cell-atlas/2025-03-01-rerun-with-new-reference/work/3f/9a1c5e7b/tmp"


def two_jobs(cluster, script, second_node):
    """Start a second job while the first is listening."""
    cluster.upload("serve.py", script)
    first = cluster.sbatch(script, "--nodelist=c1").wait_for(output="listening", timeout=60)
    second = cluster.sbatch(script, f"--nodelist={second_node}")
    return first, second


@scenario.control("port-in-use")
def test_two_jobs_on_two_nodes_use_the_same_port(fault_cluster):
    first, second = two_jobs(fault_cluster, "fixed_port.sbatch", "c2")

    second.wait_for(output="listening", timeout=60)
    assert first.state == "RUNNING"


class TestPort:
    @scenario.reproduces("port-in-use")
    def test_a_second_job_lands_on_the_same_node(self, fault_cluster):
        _, second = two_jobs(fault_cluster, "fixed_port.sbatch", "c1")

        assert second.wait(timeout=60).state == "FAILED"

    @scenario.mitigation("port-in-use")
    def test_deriving_the_port_from_the_job_id(self, fault_cluster):
        first, second = two_jobs(fault_cluster, "own_port.sbatch", "c1")

        second.wait_for(output="listening", timeout=60)
        assert first.state == "RUNNING"


class TestPath:
    def run(self, cluster, tmpdir):
        cluster.upload("manager.py", "manager.sbatch")
        return cluster.sbatch("manager.sbatch", args=[tmpdir]).wait(timeout=60)

    @scenario.reproduces("af-unix-path-too-long")
    def test_tmpdir_is_deep_in_a_workflows_folders(self, fault_cluster):
        assert self.run(fault_cluster, DEEP).state == "FAILED"

    @scenario.mitigation("af-unix-path-too-long")
    def test_using_a_short_tmpdir(self, fault_cluster):
        job = self.run(fault_cluster, "/tmp/job")

        assert (job.state, job.output) == ("COMPLETED", "listening\n")
