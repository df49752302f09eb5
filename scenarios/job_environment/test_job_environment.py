import pytest

from slurmfault import scenario


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload("stats.py", "analyse.py", "install.sh")
    fault_cluster.upload("plain.sbatch", "activated.sbatch", "module.sbatch")
    return fault_cluster


@pytest.fixture
def _venv(cluster):
    result = cluster.run("bash install.sh")
    assert result.returncode == 0, result.stderr


@scenario.control("package-missing")
@pytest.mark.usefixtures("_venv")
def test_a_job_inherits_the_environment_of_the_shell_that_submits(cluster):
    cluster.run("source venv/bin/activate && sbatch plain.sbatch")

    assert cluster.jobs()[0].wait(timeout=60).output == "mean 3.0\n"


@pytest.mark.usefixtures("_venv")
class TestPackage:
    @scenario.reproduces("package-missing")
    def test_after_a_new_login_the_same_script_gets_the_systems_python(self, cluster):
        job = cluster.sbatch("plain.sbatch").wait(timeout=60)

        assert job.state == "FAILED"
        assert "No module named 'stats'" in job.output

    @scenario.mitigation("package-missing")
    def test_activating_the_environment_in_the_script(self, cluster):
        job = cluster.sbatch("activated.sbatch").wait(timeout=60)

        assert (job.state, job.output) == ("COMPLETED", "mean 3.0\n")


class TestModuleCommand:
    def run(self, cluster, first_line):
        cluster.run(f"sed -i '1s|.*|{first_line}|' module.sbatch")
        return cluster.sbatch("module.sbatch", args=["python"]).wait(timeout=60)

    @scenario.reproduces("module-unavailable")
    def test_sh_does_not_inherit_the_module_function(self, cluster):
        job = self.run(cluster, "#!/bin/sh")

        assert (job.state, job.exit_code) == ("FAILED", 127)
        assert "module: not found" in job.output

    @scenario.mitigation("module-unavailable")
    def test_a_login_bash_defines_it(self, cluster):
        job = self.run(cluster, "#!/bin/bash -l")

        assert (job.state, job.output) == ("COMPLETED", "started\n")


class TestModuleName:
    @scenario.reproduces("module-unavailable")
    def test_the_name_comes_from_another_site(self, cluster):
        job = cluster.sbatch("module.sbatch", args=["Python/3.11.3-GCCcore-12.3.0"])

        assert job.wait(timeout=60).state == "FAILED"
        assert "module(s) are unknown" in " ".join(job.output.split())

    @scenario.mitigation("module-unavailable")
    def test_loading_the_name_that_module_spider_gives(self, cluster):
        name = cluster.run("module --terse --redirect spider | grep -i '^python/.'").stdout.strip()

        job = cluster.sbatch("module.sbatch", args=[name]).wait(timeout=60)

        assert (job.state, job.output) == ("COMPLETED", "started\n")
