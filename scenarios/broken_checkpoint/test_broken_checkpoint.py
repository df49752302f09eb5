import pytest

from slurmfault import faults, scenario, when


def train(cluster, way, damage=None):
    cluster.upload("train.py", "train.sbatch")
    if damage:
        cluster.inject(faults.Corrupt("*04/model.pkl", damage), when.output("step 4 done"))
    cluster.inject(faults.Preempt(), when.output("step 4 done"))
    return cluster.sbatch("train.sbatch", args=[way]).wait()


@scenario.control("damaged-file")
def test_a_whole_checkpoint_resumes(fault_cluster):
    job = train(fault_cluster, "newest")

    assert "starting after step 4" in job.output
    assert job.output.endswith("total 55000\n")


@scenario.reproduces("damaged-file")
def test_the_restart_fails_on_half_a_file(fault_cluster):
    job = train(fault_cluster, "newest", "truncate")

    assert [attempt.state for attempt in job.attempts] == ["PREEMPTED", "FAILED"]


@scenario.mitigation("damaged-file")
@pytest.mark.parametrize("damage", ["truncate", "zeros", "flip"])
def test_checksums_lead_to_the_save_before(fault_cluster, damage):
    job = train(fault_cluster, "checksums", damage)

    assert "starting after step 3" in job.output
    assert job.output.endswith("total 55000\n")


@scenario.non_fix
def test_catching_the_error_misses_a_flipped_bit(fault_cluster):
    job = train(fault_cluster, "catching", "flip")

    assert job.state == "COMPLETED"
    assert job.output.endswith("total 55001\n")
