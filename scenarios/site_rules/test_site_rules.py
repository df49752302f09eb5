from pathlib import Path

import pytest

from slurmfault import scenario

pytestmark = pytest.mark.slurmfault_site(
    partitions={"short": {"MaxTime": "60"}, "long": {"MaxTime": "2-0"}, "gpu": {}},
    qos={"normal": {"MaxSubmitJobsPerUser": 2}},
    config={"JobSubmitPlugins": "lua", "EnforcePartLimits": "ALL"},
    files={"/etc/slurm/job_submit.lua": Path(__file__).with_name("job_submit.lua").read_text()},
)


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload("sample.sbatch", "submit_when_free.sh")
    return fault_cluster


def outputs(cluster):
    return [job.wait(timeout=60).output for job in cluster.jobs()]


@scenario.control("site-submit-filter", "qos-limit", "time-limit")
def test_a_job_within_the_rules_runs(cluster):
    assert cluster.sbatch("sample.sbatch", args=["1"]).wait(timeout=60).output == "sample 1 done\n"


class TestFilter:
    @scenario.reproduces("site-submit-filter")
    def test_the_sites_message_comes_before_a_meaningless_error(self, cluster):
        result = cluster.run("sbatch --partition=gpu sample.sbatch 1")

        assert "must request a GPU" in result.stderr
        assert "submission failed: Unspecified error" in result.stderr
        assert not cluster.jobs()

    @scenario.mitigation("site-submit-filter")
    def test_adding_the_option_that_the_message_names(self, cluster):
        cluster.run("sbatch --partition=gpu --gres=gpu:1 sample.sbatch 1")

        assert outputs(cluster) == ["sample 1 done\n"]


class TestSubmitLimit:
    @scenario.reproduces("qos-limit")
    def test_an_array_has_more_tasks_than_may_be_queued(self, cluster):
        result = cluster.run("sbatch --array=1-4 sample.sbatch")

        assert "QOSMaxSubmitJobPerUserLimit" in result.stderr
        assert not cluster.jobs()

    @scenario.non_fix("qos-limit")
    def test_throttling_does_not_help_since_pending_tasks_count(self, cluster):
        result = cluster.run("sbatch --array=1-4%1 sample.sbatch")

        assert "QOSMaxSubmitJobPerUserLimit" in result.stderr

    @scenario.mitigation("qos-limit")
    def test_submitting_each_job_when_a_slot_is_free(self, cluster):
        cluster.run("for n in 1 2 3 4; do bash submit_when_free.sh sample.sbatch $n; done")

        assert outputs(cluster) == [f"sample {n} done\n" for n in (1, 2, 3, 4)]


class TestMaxTime:
    @scenario.reproduces("time-limit")
    def test_two_hours_in_a_partition_of_one(self, cluster):
        result = cluster.run("sbatch --time=2:00:00 sample.sbatch 1")

        assert "Requested time limit is invalid" in result.stderr
        assert not cluster.jobs()

    @scenario.mitigation("time-limit")
    def test_choosing_a_partition_that_allows_it(self, cluster):
        cluster.run("sbatch --time=2:00:00 --partition=long sample.sbatch 1")

        assert outputs(cluster) == ["sample 1 done\n"]
