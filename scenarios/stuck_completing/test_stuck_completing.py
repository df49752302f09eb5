import pytest

from slurmfault import DeadlineExceeded, faults, scenario

impatient = pytest.mark.slurmfault_site(config={"UnkillableStepTimeout": 5})


def cancelled(cluster, *, killable=False):
    cluster.upload("read.sbatch")
    cluster.write_text("input.txt", "data\n")
    pause = cluster.inject(faults.FileHang(path="input.txt", op="open", killable=killable))
    job = cluster.sbatch("read.sbatch")
    pause.wait()
    cluster.run(f"scancel {job.id}")
    return pause, job


def reasons(cluster):
    return cluster.run("sinfo --noheader --list-reasons --format=%E").stdout


@scenario.control("bad-node")
def test_a_wait_that_a_signal_can_end_does_no_harm(fault_cluster):
    _, job = cancelled(fault_cluster, killable=True)

    assert (job.wait().state, reasons(fault_cluster)) == ("CANCELLED", "")


@impatient
@scenario.reproduces("bad-node")
def test_slurm_gives_up_and_drains_the_node(fault_cluster):
    _, job = cancelled(fault_cluster)
    assert job.state == "COMPLETING"

    job.wait_for(output="DUE TO JOB NOT ENDING WITH SIGNALS").wait()

    assert "Kill task failed" in reasons(fault_cluster)


@scenario.mitigation("bad-node")
@pytest.mark.slurmfault_site(config={"UnkillableStepTimeout": 600})
def test_a_longer_timeout_outlasts_the_pause(fault_cluster):
    pause, job = cancelled(fault_cluster)
    with pytest.raises(DeadlineExceeded, match="COMPLETING"):
        job.wait(timeout=10)

    pause.heal()

    assert (job.wait().state, reasons(fault_cluster)) == ("CANCELLED", "")


@impatient
@scenario.non_fix("bad-node")
def test_sigkill_changes_nothing(fault_cluster):
    _, job = cancelled(fault_cluster)

    fault_cluster.run("pkill -KILL -x cat", on="c1")

    job.wait_for(output="DUE TO JOB NOT ENDING WITH SIGNALS")
