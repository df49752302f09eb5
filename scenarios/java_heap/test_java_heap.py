import pytest

from slurmfault import scenario

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(conda=["openjdk=21"]),
]


def run(cluster, megabytes, *options, env=None):
    cluster.upload("Index.java", "index.sbatch")
    job = cluster.sbatch("index.sbatch", *options, args=[str(megabytes)], env=env)
    return job.wait(timeout=120)


@scenario.control("java-heap")
def test_a_small_index_fits(fault_cluster):
    assert run(fault_cluster, 10).output == "indexed 10 MB\n"


@scenario.reproduces("java-heap")
def test_java_runs_out_of_memory_long_before_the_job_does(fault_cluster):
    job = run(fault_cluster, 200)

    assert (job.state, job.exit_code) == ("FAILED", 1)
    assert "host-oom" not in job.signatures


@scenario.non_fix("java-heap")
def test_more_memory_for_the_job_does_not_help(fault_cluster):
    assert run(fault_cluster, 200, "--mem=100G").state == "FAILED"


@scenario.mitigation("java-heap")
def test_raising_the_heap_to_somewhat_below_the_jobs_memory(fault_cluster):
    job = run(fault_cluster, 200, env={"HEAP": "800m"})

    assert (job.state, job.output) == ("COMPLETED", "indexed 200 MB\n")
