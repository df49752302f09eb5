import pytest

from slurmfault import scenario


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload("count.sh", "count.sbatch", "direct.sbatch", "save.sbatch")
    fault_cluster.write_text("input.txt", "a\nb\nc\n")
    return fault_cluster


@scenario.control("workdir-unavailable", "permission-denied")
def test_a_job_in_a_shared_folder_runs(cluster):
    assert cluster.sbatch("count.sbatch").wait(timeout=60).output == "3\n"


class TestLocalFolder:
    def run_in(self, cluster, parent):
        copy = f'folder=$(mktemp -d -p {parent}) && cp count.* input.txt "$folder"'
        cluster.run(f'{copy} && cd "$folder" && sbatch --output="$OLDPWD/job.out" count.sbatch')
        return cluster.jobs()[0].wait(timeout=60)

    @scenario.reproduces("workdir-unavailable")
    def test_the_node_has_a_tmp_of_its_own(self, cluster):
        job = self.run_in(cluster, "/tmp")

        assert job.state == "FAILED"
        assert "going to /tmp instead" in job.output
        assert "count.sh: No such file or directory" in job.output

    @scenario.mitigation("workdir-unavailable")
    def test_making_the_temporary_folder_on_the_shared_filesystem(self, cluster):
        job = self.run_in(cluster, "$HOME")

        assert (job.state, job.output) == ("COMPLETED", "3\n")


class TestExecuteBit:
    @scenario.reproduces("permission-denied")
    def test_sbatch_needs_no_execute_bit_but_what_the_script_calls_does(self, cluster):
        cluster.run("chmod -x direct.sbatch count.sh")

        job = cluster.sbatch("direct.sbatch").wait(timeout=60)

        assert (job.state, job.exit_code) == ("FAILED", 126)

    @scenario.mitigation("permission-denied")
    def test_setting_the_bit(self, cluster):
        cluster.run("chmod +x count.sh")

        job = cluster.sbatch("direct.sbatch").wait(timeout=60)

        assert (job.state, job.output) == ("COMPLETED", "3\n")


class TestEmptyVariable:
    @scenario.reproduces("permission-denied")
    def test_a_variable_of_another_site_leaves_a_path_in_the_root(self, cluster):
        job = cluster.sbatch("save.sbatch").wait(timeout=60)

        assert job.state == "FAILED"
        assert "/results" in job.output

    @scenario.mitigation("permission-denied")
    def test_setting_the_variable(self, cluster):
        job = cluster.sbatch("save.sbatch", env={"SCRATCH": "/shared/work"}).wait(timeout=60)

        assert job.state == "COMPLETED"
        assert cluster.read_text("results/count.txt") == "3\n"
