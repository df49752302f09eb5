import re

from slurmfault import faults, scenario, when

# The second is what Slurm 23.11 called it, until 23.11.9.
TIMED_OUT = re.compile("Socket timed out on send/recv operation|Unexpected message received")


def submit(cluster, command, *, stalled=True):
    cluster.upload("charge.sbatch", "submit_once.py")
    if stalled:
        cluster.inject(faults.Stall("slurmctld"), when.before("sbatch"), until=when.after("sbatch"))
    return cluster.run(command)


def wait_for_receipts(cluster, count):
    """The ids of the jobs that did the work, once there are `count` of them."""
    enough = f"[ $(ls | grep -c ^receipt-) -ge {count} ]"
    listing = cluster.run(f"until {enough}; do sleep 0.1; done; ls receipt-*", timeout=60)
    return [name.removeprefix("receipt-") for name in listing.stdout.split()]


@scenario.control("controller-unreachable")
def test_a_healthy_controller_gives_the_id(fault_cluster):
    result = submit(fault_cluster, "sbatch --parsable charge.sbatch", stalled=False)

    assert result.returncode == 0
    assert wait_for_receipts(fault_cluster, 1) == result.stdout.split()


@scenario.reproduces("controller-unreachable")
def test_sbatch_fails_yet_the_job_runs(fault_cluster):
    result = submit(fault_cluster, "sbatch --parsable charge.sbatch")

    assert (result.returncode, result.stdout) == (1, "")
    assert TIMED_OUT.search(result.stderr)
    assert wait_for_receipts(fault_cluster, 1) == [job.id for job in fault_cluster.jobs()]


@scenario.non_fix("controller-unreachable")
def test_a_blind_retry_runs_the_job_twice(fault_cluster):
    result = submit(fault_cluster, "until sbatch --parsable charge.sbatch; do sleep 1; done")

    (known,) = result.stdout.split()
    receipts = wait_for_receipts(fault_cluster, 2)
    assert len(receipts) == 2
    assert known in receipts


@scenario.mitigation
def test_an_idempotent_submit_runs_it_once(fault_cluster):
    result = submit(fault_cluster, "python3 submit_once.py charge.sbatch")

    assert result.returncode == 0
    assert TIMED_OUT.search(result.stderr)
    assert wait_for_receipts(fault_cluster, 1) == result.stdout.split()
    free_to_run = [job.id for job in fault_cluster.jobs() if job.reason != "JobHeldUser"]
    assert free_to_run == result.stdout.split()
