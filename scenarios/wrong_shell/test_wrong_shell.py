import pytest

from slurmfault import scenario


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload("samples.sh", "count.sbatch", "pick.sbatch")
    return fault_cluster


def run_with_first_line(cluster, line, *options):
    _, _, rest = cluster.read_text("count.sbatch").partition("\n")
    cluster.write_text("count.sbatch", f"{line}\n{rest}")
    return cluster.sbatch("count.sbatch", *options).wait(timeout=60)


@scenario.control("shell-mismatch", "spool-script-unreachable")
def test_bash_ignores_the_first_line_when_it_is_given_the_script(cluster):
    result = cluster.run("sed -i '1s|.*|#!/bin/sh|' count.sbatch && bash count.sbatch")

    assert result.stdout == "samples: liver kidney\n"


class TestSh:
    @scenario.reproduces("shell-mismatch")
    def test_sh_has_no_source(self, cluster):
        job = run_with_first_line(cluster, "#!/bin/sh")

        assert (job.state, job.exit_code) == ("FAILED", 127)
        assert "source: not found" in job.output

    @scenario.non_fix("shell-mismatch")
    def test_exporting_the_shell_does_not_help(self, cluster):
        job = run_with_first_line(cluster, "#!/bin/sh", "--export=ALL,SHELL=/bin/bash")

        assert job.state == "FAILED"

    @scenario.mitigation("shell-mismatch")
    def test_naming_bash_on_the_first_line(self, cluster):
        job = run_with_first_line(cluster, "#!/bin/bash")

        assert (job.state, job.output) == ("COMPLETED", "samples: liver kidney\n")


class TestInterpreter:
    @scenario.reproduces("spool-script-unreachable")
    def test_slurm_blames_the_script_when_its_interpreter_is_missing(self, cluster):
        job = run_with_first_line(cluster, "#!/usr/local/bin/bash")

        assert job.state == "FAILED"
        assert "No such file or directory" in job.output

    @scenario.mitigation("spool-script-unreachable")
    def test_letting_env_find_the_interpreter(self, cluster):
        job = run_with_first_line(cluster, "#!/usr/bin/env bash")

        assert (job.state, job.output) == ("COMPLETED", "samples: liver kidney\n")


class TestUnsetVariable:
    @scenario.reproduces("shell-mismatch")
    def test_an_arrays_script_is_submitted_as_one_job(self, cluster):
        job = cluster.sbatch("pick.sbatch").wait(timeout=60)

        assert job.state == "FAILED"
        assert "SLURM_ARRAY_TASK_ID: unbound variable" in job.output

    @scenario.mitigation("shell-mismatch")
    def test_giving_the_variable_a_default(self, cluster):
        cluster.run("sed -i 's/$SLURM_ARRAY_TASK_ID/${SLURM_ARRAY_TASK_ID:-0}/' pick.sbatch")

        job = cluster.sbatch("pick.sbatch").wait(timeout=60)

        assert (job.state, job.output) == ("COMPLETED", "sample: liver\n")
