from slurmfault import faults, scenario


def run(cluster, way):
    cluster.upload("split.py", "split.sbatch")
    return cluster.sbatch("split.sbatch", args=[way]).wait()


@scenario.control("disk-quota")
def test_without_a_quota_each_result_gets_its_file(fault_cluster):
    assert run(fault_cluster, "files").output == "saved 50\n"


@scenario.reproduces("disk-quota")
def test_the_twenty_first_file_is_refused(fault_cluster):
    fault_cluster.inject(faults.FileQuota(20))

    job = run(fault_cluster, "files")

    assert "Disk quota exceeded: 'sample-20.txt'" in job.output
    assert fault_cluster.run("head -c 1M /dev/zero >> sample-0.txt").returncode == 0


@scenario.mitigation("disk-quota")
def test_one_archive_holds_them_all(fault_cluster):
    fault_cluster.inject(faults.FileQuota(20), required=False)

    assert run(fault_cluster, "archive").output == "saved 50\n"


@scenario.non_fix("disk-quota")
def test_deleting_a_large_file_makes_room_for_one(fault_cluster):
    fault_cluster.run("head -c 10M /dev/zero > large")
    fault_cluster.inject(faults.FileQuota(20))
    fault_cluster.run("rm large")

    assert "Disk quota exceeded: 'sample-21.txt'" in run(fault_cluster, "files").output
