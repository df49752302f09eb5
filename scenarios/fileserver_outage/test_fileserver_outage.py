from slurmfault import faults, scenario

EVICTION = faults.FileError("ESHUTDOWN", op="write", path="*result.txt*", times=2)


def run(cluster, *args):
    cluster.upload("save.py", "save.sbatch")
    cluster.write_text("result.txt", "old result")
    return cluster.sbatch("save.sbatch", args=args).wait(timeout=60)


@scenario.control("fileserver-unreachable")
def test_the_result_is_saved(fault_cluster):
    assert run(fault_cluster).state == "COMPLETED"
    assert fault_cluster.read_text("result.txt") == "new result"


@scenario.reproduces("fileserver-unreachable")
def test_an_eviction_fails_the_job_and_destroys_the_earlier_result(fault_cluster):
    fault_cluster.inject(EVICTION)

    assert run(fault_cluster).state == "FAILED"
    assert fault_cluster.read_text("result.txt") == ""


@scenario.mitigation
def test_saving_under_another_name_and_retrying(fault_cluster):
    fault_cluster.inject(EVICTION)

    assert run(fault_cluster, "retrying").state == "COMPLETED"
    assert fault_cluster.read_text("result.txt") == "new result"
