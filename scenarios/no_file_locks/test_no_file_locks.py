from slurmfault import faults, scenario


def run(cluster, cache):
    cluster.upload("cache.py", "cache.sbatch")
    return cluster.sbatch("cache.sbatch", args=[cache]).wait(timeout=60)


@scenario.control("file-lock-unsupported")
def test_a_filesystem_with_locks_holds_the_cache(fault_cluster):
    assert run(fault_cluster, "cache").output == "3 words\n"


@scenario.reproduces("file-lock-unsupported")
def test_without_a_lock_service_the_first_lock_fails(fault_cluster):
    fault_cluster.inject(faults.NoLocks())

    job = run(fault_cluster, "cache")

    assert job.state == "FAILED"
    assert "[Errno 37] No locks available" in job.output


@scenario.mitigation("file-lock-unsupported")
def test_keeping_the_cache_on_the_nodes_own_disk(fault_cluster):
    no_locks = fault_cluster.inject(faults.NoLocks())
    assert fault_cluster.run("flock probe true 2> /dev/null").returncode != 0

    job = run(fault_cluster, "/tmp/cache")

    assert (job.state, job.output) == ("COMPLETED", "3 words\n")
    assert no_locks.hits == 1
