import pytest

from slurmfault import faults, scenario, when


def merge(cluster, shards, first_command=""):
    """Slurm copies the submitting shell's limit to the job."""
    cluster.upload("merge.py", "merge.sbatch")
    cluster.run(f"sed -i '1a {first_command} # before the work' merge.sbatch")
    cluster.run(f"ulimit -Sn 256; sbatch merge.sbatch {shards}")
    return cluster.jobs()[0].wait(timeout=60)


@scenario.control("too-many-open-files")
def test_a_few_shards_are_merged(fault_cluster):
    assert merge(fault_cluster, 100).output == "merged 100\n"


class TestOpenFiles:
    @scenario.reproduces("too-many-open-files")
    def test_more_shards_than_the_soft_limit(self, fault_cluster):
        assert merge(fault_cluster, 300).state == "FAILED"

    @scenario.non_fix("too-many-open-files")
    def test_ulimit_without_n_sets_another_limit(self, fault_cluster):
        assert merge(fault_cluster, 300, "ulimit unlimited").state == "FAILED"

    @scenario.mitigation("too-many-open-files")
    def test_raising_the_soft_limit_to_the_hard_one(self, fault_cluster):
        job = merge(fault_cluster, 300, 'ulimit -n "$(ulimit -Hn)"')

        assert (job.state, job.output) == ("COMPLETED", "merged 300\n")


class TestThreads:
    @pytest.fixture(autouse=True)
    def _limit(self, fault_cluster):
        fault_cluster.upload("pool.py", "pool.sbatch")
        fault_cluster.inject(faults.ProcessLimit(1000), when.output("starting"))

    @scenario.reproduces("process-limit")
    def test_each_worker_starts_a_thread_for_every_cpu_of_the_node(self, fault_cluster):
        job = fault_cluster.sbatch("pool.sbatch").wait(timeout=60)

        assert job.state == "FAILED"
        assert "can't start new thread" in job.output

    @scenario.mitigation("process-limit")
    def test_giving_each_worker_one_thread(self, fault_cluster):
        job = fault_cluster.sbatch("pool.sbatch", env={"OMP_NUM_THREADS": "1"}).wait(timeout=60)

        assert (job.state, job.output) == ("COMPLETED", "starting\n40 workers, 40 threads\n")
