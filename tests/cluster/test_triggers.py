import pytest

from slurmfault import UsageError, faults, when


def submit(cluster, text, *options):
    cluster.write_text("job.sh", f"#!/bin/bash\n{text}\n")
    return cluster.sbatch("job.sh", *options)


def test_output_counts_occurrences_also_when_split_over_writes(fault_cluster):
    fault_cluster.inject(faults.Kill(), when.output("tick", nth=3))

    job = submit(
        fault_cluster, "echo tick tick > data; echo tick tick; printf ti; echo ck; echo late"
    )

    assert job.wait(timeout=60).output == "tick tick\ntick\n"


def test_output_can_watch_a_file_that_the_job_redirects_to(fault_cluster):
    fault_cluster.inject(faults.Kill(), when.output("two", path="*.txt"))

    job = submit(fault_cluster, "echo two; echo two > own.txt; echo three").wait(timeout=60)

    assert (job.exit_code, job.output) == (137, "two\n")


def test_a_file_fault_can_last_from_one_operation_to_another(fault_cluster):
    injection = fault_cluster.inject(
        faults.FileError("EIO", op="mkdir"),
        when.file_op("mkdir", "d?", nth=2),
        until=when.file_op("mkdir", "d4"),
    )

    assert fault_cluster.run("mkdir d1 d2 d3 d4; ls").stdout.split() == ["d1", "d4"]
    assert injection.hits == 2


def test_a_file_fault_for_one_job_spares_others(fault_cluster):
    chosen, other = (submit(fault_cluster, "mkdir $SLURM_JOB_ID", "--hold") for _ in range(2))
    fault_cluster.inject(faults.FileError("EIO", op="mkdir"), job=chosen)

    fault_cluster.run(f"scontrol release {chosen.id},{other.id}")

    assert (chosen.wait().state, other.wait().state) == ("FAILED", "COMPLETED")


def test_an_unclear_target_is_an_error(fault_cluster):
    with pytest.raises(UsageError, match="needs a job"):
        fault_cluster.inject(faults.Kill())
    first, second = (submit(fault_cluster, "sleep 600") for _ in range(2))
    with pytest.raises(UsageError, match=f"any of the jobs {first.id}, {second.id}"):
        fault_cluster.inject(faults.Kill())

    fault_cluster.inject(faults.Kill(), job=second)

    assert (second.wait(timeout=60).state, first.state) == ("FAILED", "RUNNING")


def test_an_error_at_a_trigger_reaches_the_test(fault_cluster):
    fault_cluster.inject(faults.TimeLimit(), when.output("go"), required=False)

    with pytest.raises(UsageError, match="no time limit"):
        submit(fault_cluster, "echo go; sleep 600").wait(timeout=60)


def test_healing_disarms(fault_cluster):
    injection = fault_cluster.inject(faults.Kill(), when.output("go"), required=False)
    injection.heal()

    assert submit(fault_cluster, "echo go").wait(timeout=60).state == "COMPLETED"
    assert not injection.fired
