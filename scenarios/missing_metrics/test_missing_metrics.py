import json

from slurmfault import scenario

USED_MIB = 200


def run(cluster, script, *options, seconds=0):
    cluster.upload("work.py", "measure.py", script)
    job = cluster.sbatch(script, *options, args=[str(seconds)]).wait(timeout=60)
    assert f"used {USED_MIB} MiB" in job.output
    return job


def accounted_mib(cluster, job):
    """The step's MaxRSS, once accounting has heard of its end."""
    sacct = f"sacct --noheader --parsable2 --units=M --format=State,MaxRSS --jobs={job.id}.0"
    row = cluster.run(f"until {sacct} | grep COMPLETED; do sleep 0.1; done", timeout=60).stdout
    return float(row.strip().removeprefix("COMPLETED|").removesuffix("M") or 0)


@scenario.control
def test_a_step_that_outlasts_the_interval_has_its_memory_recorded(fault_cluster):
    job = run(fault_cluster, "plain.sbatch", "--acctg-freq=task=1", seconds=3)

    assert accounted_mib(fault_cluster, job) >= USED_MIB


@scenario.reproduces
def test_a_short_step_seems_to_have_used_no_memory(fault_cluster):
    job = run(fault_cluster, "plain.sbatch")

    assert job.state == "COMPLETED"
    assert accounted_mib(fault_cluster, job) < USED_MIB / 10


@scenario.non_fix
def test_sstat_after_the_step_has_nothing_to_show(fault_cluster):
    run(fault_cluster, "sstat.sbatch")

    assert fault_cluster.read_text("sstat.txt").strip() == ""


@scenario.mitigation
def test_the_kernels_own_count_has_the_peak(fault_cluster):
    job = run(fault_cluster, "measured.sbatch")

    metrics = json.loads(fault_cluster.read_text("metrics.json"))
    assert job.state == "COMPLETED"
    assert USED_MIB <= metrics["peak_mib"] < USED_MIB + 50
