from slurmfault import scenario


def run(cluster, *args):
    cluster.upload("work.sbatch")
    return cluster.sbatch("work.sbatch", args=args).wait(timeout=60)


@scenario.control("nfs-file-busy")
def test_a_local_disk_removes_a_folder_with_an_open_file(fault_cluster):
    assert run(fault_cluster, "/tmp").output == "cleaned up\n"


@scenario.reproduces("nfs-file-busy")
def test_on_nfs_the_open_file_stays_under_another_name_even_for_rm_rf(fault_cluster):
    job = run(fault_cluster, "/shared/work")

    assert job.state == "FAILED"
    assert "Directory not empty" in job.output
    assert "/.nfs" in job.output


@scenario.mitigation("nfs-file-busy")
def test_closing_the_file_first(fault_cluster):
    job = run(fault_cluster, "/shared/work", "closed")

    assert (job.state, job.output) == ("COMPLETED", "cleaned up\n")
