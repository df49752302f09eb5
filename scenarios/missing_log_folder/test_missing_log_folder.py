import pytest

from slurmfault import scenario


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload("work.sbatch")
    return fault_cluster


def run(cluster, *options):
    return cluster.sbatch("work.sbatch", *options).wait(timeout=60)


def assert_failed_without_a_trace(cluster, job):
    assert (job.state, job.output) == ("FAILED", "")
    assert cluster.run("ls").stdout == "work.sbatch\n"


@scenario.control("output-path-unwritable")
def test_the_default_log_is_written(cluster):
    job = run(cluster)

    assert (job.state, job.output) == ("COMPLETED", "done\n")


@scenario.reproduces("output-path-unwritable")
def test_a_folder_from_another_cluster_leaves_no_log_at_all(cluster):
    job = run(cluster, "--output=/scratch/project/logs/%j.out")

    assert_failed_without_a_trace(cluster, job)
    record = cluster.run(f"scontrol show job {job.id} | grep -E 'JobState|ExitCode|StdOut'")
    assert f"ExitCode={'1:0' if cluster.slurm == '20.11' else '0:53'}" in record.stdout
    # srun opens the file itself, so it can say what is wrong.
    probe = cluster.run("srun --output=/scratch/project/logs/probe.out true")
    assert "Could not open stdout file" in probe.stderr


@scenario.non_fix
def test_mkdir_in_the_script_is_too_late_unless_slurm_makes_the_folder_itself(cluster):
    job = run(cluster, "--output=logs/%j.out")

    if cluster.slurm >= "23.02":
        assert (job.state, job.output) == ("COMPLETED", "done\n")
    else:
        assert_failed_without_a_trace(cluster, job)


@scenario.mitigation("output-path-unwritable")
def test_making_a_shared_folder_before_sbatch(cluster):
    cluster.run("mkdir -p logs")

    job = run(cluster, "--output=logs/%j.out")

    assert job.state == "COMPLETED"
    assert cluster.read_text(f"logs/{job.id}.out") == "done\n"
