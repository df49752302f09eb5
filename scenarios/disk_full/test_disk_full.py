import pytest

from slurmfault import faults, scenario


def run(cluster, script, *args, env=None):
    cluster.upload(script)
    return cluster.sbatch(script, args=args, env=env).wait(timeout=60)


@scenario.control("disk-full", "disk-quota", "shm-exhausted")
def test_with_room_each_job_completes(fault_cluster):
    assert run(fault_cluster, "sort.sbatch").output == "300000\n"
    assert run(fault_cluster, "fetch.sbatch").output == "2000000\n"
    assert run(fault_cluster, "loader.sbatch", "8").output == "8 batches ready\n"


class TestTmp:
    @pytest.fixture(autouse=True)
    def _full(self, fault_cluster):
        fault_cluster.inject(faults.ScratchFull("/tmp", free_bytes=500_000))

    @scenario.reproduces("disk-full")
    def test_the_nodes_tmp_is_full_while_the_login_nodes_has_room(self, fault_cluster):
        job = run(fault_cluster, "sort.sbatch")

        assert job.state == "FAILED"
        assert "/tmp/sort" in job.output
        assert fault_cluster.run("bash sort.sbatch").stdout == "300000\n"

    @scenario.mitigation("disk-full")
    def test_pointing_tmpdir_at_a_folder_with_room(self, fault_cluster):
        job = run(fault_cluster, "sort.sbatch", "/shared/work")

        assert (job.state, job.output) == ("COMPLETED", "300000\n")


class TestQuota:
    def limit_home(self, cluster, **options):
        quota = faults.DiskFull(free_bytes=500_000, quota=True, path="/shared/home/**")
        cluster.inject(quota, **options)

    @scenario.reproduces("disk-quota")
    def test_a_cache_uses_up_the_quota_of_the_home_folder(self, fault_cluster):
        self.limit_home(fault_cluster)

        assert run(fault_cluster, "fetch.sbatch").state == "FAILED"
        assert int(fault_cluster.run("df -k --output=avail ~ | tail -1").stdout) > 2000

    @scenario.mitigation("disk-quota")
    def test_moving_the_cache_out_of_it(self, fault_cluster):
        self.limit_home(fault_cluster, required=False)  # the fix is not to meet it

        job = run(fault_cluster, "fetch.sbatch", env={"XDG_CACHE_HOME": "/shared/work/cache"})

        assert (job.state, job.output) == ("COMPLETED", "2000000\n")


class TestSharedMemory:
    @pytest.fixture(autouse=True)
    def _full(self, fault_cluster):
        fault_cluster.inject(faults.ScratchFull("/dev/shm", free_bytes=4_000_000))

    @scenario.reproduces("shm-exhausted")
    def test_eight_workers_do_not_fit(self, fault_cluster):
        assert run(fault_cluster, "loader.sbatch", "8").state == "FAILED"

    @scenario.mitigation("shm-exhausted")
    def test_using_fewer_workers(self, fault_cluster):
        job = run(fault_cluster, "loader.sbatch", "2")

        assert (job.state, job.output) == ("COMPLETED", "2 batches ready\n")
