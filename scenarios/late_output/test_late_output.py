import pytest

from slurmfault import faults, scenario

SNAKEMAKE = pytest.mark.slurmfault_site(
    conda=["python=3.11"],
    pip=[
        "snakemake==8.25.5",
        "snakemake-interface-executor-plugins==9.4.0",
        "snakemake-executor-plugin-slurm-jobstep==0.2.1",
        "snakemake-executor-plugin-slurm==0.11.2",
    ],
)


def run_with_a_long_cache(cluster, command, *, hides):
    """The control and the fixes are those ways in which the stale view hides nothing."""
    cluster.upload("pipeline.py", "Snakefile")
    cluster.inject(faults.StaleView(node="login", path="counts.txt"), required=hides)
    return cluster.run(command)


@scenario.control
def test_a_file_that_nobody_looked_for_is_seen_at_once(fault_cluster):
    result = run_with_a_long_cache(
        fault_cluster, "srun sh -c 'echo 42 > counts.txt'; cat counts.txt", hides=False
    )

    assert result.stdout == "42\n"


class TestPolling:
    @scenario.reproduces
    def test_the_login_node_remembers_that_the_file_was_missing(self, fault_cluster):
        result = run_with_a_long_cache(fault_cluster, "python3 pipeline.py", hides=True)

        assert "No such file or directory: 'counts.txt'" in result.stderr
        assert fault_cluster.run("cat counts.txt", on="c1").stdout == "42\n"

    @scenario.mitigation
    def test_listing_the_folder_while_waiting(self, fault_cluster):
        result = run_with_a_long_cache(fault_cluster, "python3 pipeline.py listing", hides=False)

        assert result.stdout == "size 3\n"


@pytest.mark.third_party
@SNAKEMAKE
class TestSnakemake:
    COMMAND = "snakemake --cores 1 --latency-wait 1 --quiet rules"

    @scenario.reproduces("output-not-visible")
    def test_snakemake_reports_the_output_as_missing(self, fault_cluster):
        result = run_with_a_long_cache(fault_cluster, self.COMMAND, hides=True)

        assert result.returncode == 1
        assert "MissingOutputException" in result.stderr
        assert [job.wait(timeout=60).state for job in fault_cluster.jobs()] == ["COMPLETED"]

    @scenario.mitigation("output-not-visible")
    def test_listing_the_folder_on_the_host_that_waits(self, fault_cluster):
        result = run_with_a_long_cache(
            fault_cluster, f"{self.COMMAND} --config then='; ls'", hides=False
        )

        assert result.returncode == 0
        assert fault_cluster.read_text("counts.txt") == "42\n"
