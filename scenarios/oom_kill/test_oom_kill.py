import zlib

import pytest

from slurmfault import scenario

pytestmark = pytest.mark.slurmfault_needs("memory")


def run(cluster, script, *options, megabytes=300, way="all-at-once"):
    cluster.upload("checksum.py", script)
    return cluster.sbatch(script, *options, args=[str(megabytes), way]).wait(timeout=60)


def answer(megabytes):
    checksum = 0
    for index in range(megabytes):
        checksum = zlib.crc32(bytes([index % 256]) * 2**20, checksum)
    return f"checksum {checksum}\n"


@scenario.control("host-oom")
def test_a_job_within_its_memory_completes(fault_cluster):
    job = run(fault_cluster, "direct.sbatch", megabytes=30)

    assert (job.state, job.output) == ("COMPLETED", answer(30))


@scenario.reproduces("host-oom")
def test_the_kernel_kills_a_batch_step_that_outgrows_its_memory(fault_cluster):
    job = run(fault_cluster, "direct.sbatch")

    assert job.state == "OUT_OF_MEMORY"
    assert "Killed" in job.output
    wording = "oom_kill event" if fault_cluster.slurm >= "23.02" else "oom-kill event(s)"
    assert f"Detected 1 {wording} in StepId={job.id}.batch" in job.output


@scenario.reproduces("host-oom")
def test_under_srun_the_job_is_only_failed(fault_cluster):
    job = run(fault_cluster, "under_srun.sbatch")

    if fault_cluster.slurm == "20.11":  # it blames every step of a job that was short of memory
        assert job.state == "OUT_OF_MEMORY"
    else:
        assert (job.state, job.exit_code) == ("FAILED", 1)
    assert f"in StepId={job.id}.0" in job.output
    assert "task 0: Out Of Memory" in job.output


@scenario.non_fix("host-oom")
def test_catching_memory_error_does_not_help(fault_cluster):
    job = run(fault_cluster, "direct.sbatch", way="guarded")

    assert job.state == "OUT_OF_MEMORY"
    assert "caught it" not in job.output


@scenario.mitigation("host-oom")
def test_asking_for_enough_memory(fault_cluster):
    job = run(fault_cluster, "direct.sbatch", "--mem=400M")

    assert (job.state, job.output) == ("COMPLETED", answer(300))


@scenario.mitigation("host-oom")
def test_streaming_bounds_the_memory(fault_cluster):
    job = run(fault_cluster, "direct.sbatch", way="streaming")

    assert (job.state, job.output) == ("COMPLETED", answer(300))
