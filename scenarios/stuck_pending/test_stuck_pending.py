import pytest

from slurmfault import faults, scenario


@pytest.fixture(autouse=True)
def scripts(fault_cluster):
    fault_cluster.upload("work.sbatch", "prepare.sbatch", "hold_on_failure.sbatch")


def wait_for_reason(cluster, job, reason):
    """Return once squeue names the reason. The scheduler sets it on its next pass."""
    squeue = f"squeue --jobs={job.id} --states=PENDING --format='%i %T %R'"
    cluster.run(f"until {squeue} | grep -i '{reason}'; do sleep 0.1; done", timeout=60)


def is_overtaken(cluster, job):
    """Whether a later job runs to its end while this one still waits: the queue is not busy."""
    later = cluster.sbatch("work.sbatch").wait(timeout=60)
    return (later.state, job.state) == ("COMPLETED", "PENDING")


def scontrol(cluster, words):
    result = cluster.run(f"scontrol {words}")
    assert result.returncode == 0, result.stderr


def submit_pipeline(cluster):
    first = cluster.sbatch("prepare.sbatch")
    return first, cluster.sbatch("work.sbatch", f"--dependency=afterok:{first.id}")


def after_a_failed_job(cluster):
    _, job = submit_pipeline(cluster)
    wait_for_reason(cluster, job, "DependencyNeverSatisfied")
    return job


def for_a_drained_node(cluster):
    cluster.inject(faults.Drain("c1"))
    job = cluster.sbatch("work.sbatch", "--nodelist=c1")
    wait_for_reason(cluster, job, "ReqNodeNotAvail")
    return job


def held_after_a_failure(cluster):
    job = cluster.sbatch("hold_on_failure.sbatch")
    wait_for_reason(cluster, job, "held")
    return job


@scenario.control("pending-forever")
def test_a_job_starts_once_the_one_before_it_succeeds(fault_cluster):
    fault_cluster.write_text("input.txt", "data")

    jobs = submit_pipeline(fault_cluster)

    assert [job.wait(timeout=60).state for job in jobs] == ["COMPLETED", "COMPLETED"]


@scenario.reproduces("pending-forever")
@pytest.mark.parametrize("submit", [after_a_failed_job, for_a_drained_node, held_after_a_failure])
def test_the_job_waits_on_an_idle_cluster(fault_cluster, submit):
    job = submit(fault_cluster)

    assert is_overtaken(fault_cluster, job)


@scenario.non_fix("pending-forever")
def test_releasing_does_not_clear_a_failed_dependency(fault_cluster):
    job = after_a_failed_job(fault_cluster)

    fault_cluster.run(f"scontrol release {job.id}")

    assert is_overtaken(fault_cluster, job)
    assert job.attempts == ()


@scenario.mitigation
def test_rerunning_the_failed_job_and_depending_on_that(fault_cluster):
    job = after_a_failed_job(fault_cluster)

    fault_cluster.write_text("input.txt", "data")
    again = fault_cluster.sbatch("prepare.sbatch")
    scontrol(fault_cluster, f"update JobId={job.id} Dependency=afterok:{again.id}")

    assert job.wait(timeout=60).state == "COMPLETED"


@scenario.mitigation
def test_dropping_the_request_for_a_drained_node(fault_cluster):
    job = for_a_drained_node(fault_cluster)

    scontrol(fault_cluster, f"update JobId={job.id} ReqNodeList=")

    assert (job.wait(timeout=60).state, job.output) == ("COMPLETED", "ran on c2\n")


@scenario.mitigation
def test_releasing_a_held_job(fault_cluster):
    job = held_after_a_failure(fault_cluster)

    fault_cluster.write_text("input.txt", "data")
    scontrol(fault_cluster, f"release {job.id}")

    assert job.wait(timeout=60).state == "COMPLETED"
    assert fault_cluster.read_text("prepared.txt") == "data"
