from slurmfault import scenario


def consume(cluster, way, *, replaced=True):
    """Run the reader on c1. Between its two parts, c2 may publish version 2."""
    cluster.upload("publish.sbatch", "consume.sbatch", "consume.py")
    assert cluster.sbatch("publish.sbatch", args=["1"]).wait(timeout=60).state == "COMPLETED"
    reader = cluster.sbatch("consume.sbatch", args=[way]).wait_for(output="first part")
    if replaced:
        assert cluster.sbatch("publish.sbatch", args=["2"]).wait(timeout=60).state == "COMPLETED"
    cluster.run("touch first-part.done")
    return reader.wait(timeout=60)


@scenario.control("stale-file-handle")
def test_a_file_that_nobody_replaces_is_read_whole(fault_cluster):
    job = consume(fault_cluster, "plain", replaced=False)

    assert job.state == "COMPLETED"
    assert "read 16 MiB of version 1." in job.output


@scenario.reproduces("stale-file-handle")
def test_replacing_the_file_from_another_node_breaks_the_reader(fault_cluster):
    job = consume(fault_cluster, "plain")

    assert job.state == "FAILED"
    assert "OSError: [Errno 116] Stale file handle" in job.output


@scenario.non_fix("stale-file-handle")
def test_retrying_on_the_same_descriptor_does_not_help(fault_cluster):
    job = consume(fault_cluster, "same-descriptor")

    assert job.state == "FAILED"
    assert job.output.count("trying again") == 4


@scenario.mitigation
def test_reopening_reads_the_new_version_whole(fault_cluster):
    job = consume(fault_cluster, "reopen")

    assert job.state == "COMPLETED"
    assert job.output.count("working on the first part") == 2
    assert "read 16 MiB of version 2." in job.output


@scenario.mitigation("stale-file-handle")
def test_a_node_local_copy_keeps_the_old_version_whole(fault_cluster):
    job = consume(fault_cluster, "local-copy")

    assert job.state == "COMPLETED"
    assert "read 16 MiB of version 1." in job.output
