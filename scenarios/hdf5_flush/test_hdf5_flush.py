import pytest

from slurmfault import faults, scenario, when

pytestmark = [pytest.mark.heavy, pytest.mark.slurmfault_site(conda=["python=3.12", "h5py=3.16"])]

FIELD_BYTES = 160_000
# A file that stays open is one long save.
IN_THE_FOURTH_FLUSH = when.writing("state.h5", after_bytes=FIELD_BYTES * 7 // 2)


def simulate(cluster, way, trigger):
    cluster.upload("simulate.py", "simulate.sbatch")
    cluster.inject(faults.NodeLoss(), trigger)
    job = cluster.sbatch("simulate.sbatch", args=[way]).wait(timeout=180)
    assert [attempt.state for attempt in job.attempts] == ["NODE_FAIL", "COMPLETED"], job.output
    assert job.attempts[1].output.startswith("starting after step 3\n")
    return cluster.read_text("range.txt")


@scenario.reproduces
def test_half_a_flush_leaves_a_file_that_opens_and_is_wrong(fault_cluster):
    assert simulate(fault_cluster, "flush", IN_THE_FOURTH_FLUSH) == "10 to 11\n"


@scenario.non_fix
def test_an_fsync_after_each_flush_does_not_make_it_atomic(fault_cluster):
    assert simulate(fault_cluster, "fsync", IN_THE_FOURTH_FLUSH) == "10 to 11\n"


@scenario.mitigation
def test_a_new_file_that_replaces_the_old_one_is_always_whole(fault_cluster):
    in_the_fourth_save = when.writing("*state.h5*", nth=4, after_bytes=FIELD_BYTES // 2)

    assert simulate(fault_cluster, "atomic", in_the_fourth_save) == "10 to 10\n"
