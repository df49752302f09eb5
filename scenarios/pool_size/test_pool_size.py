import pytest

from slurmfault import scenario

pytestmark = [
    pytest.mark.slurmfault_needs("memory", "cores"),
    pytest.mark.slurmfault_site(files={"/etc/slurm/cgroup.conf": "ConstrainCores=yes"}),
]


def run(cluster, way, *options, env=None):
    cluster.upload("pool.py", "pool.sbatch")
    return cluster.sbatch("pool.sbatch", *options, args=[way], env=env).wait()


@scenario.control("host-oom")
def test_two_workers_fit_a_job_that_asks_for_two(fault_cluster):
    job = run(fault_cluster, "job", "--cpus-per-task=2", "--mem=400M")

    assert job.output == "2 workers are done\n"


@scenario.reproduces("host-oom")
def test_a_worker_for_each_of_the_nodes_cores(fault_cluster):
    job = run(fault_cluster, "node")

    assert job.state == "OUT_OF_MEMORY"
    assert "BrokenProcessPool" in job.output


@scenario.mitigation("host-oom")
def test_a_worker_for_each_of_the_jobs_cores(fault_cluster):
    assert run(fault_cluster, "job").output == "1 workers are done\n"


@scenario.non_fix("host-oom")
def test_limiting_threads(fault_cluster):
    assert run(fault_cluster, "node", env={"OMP_NUM_THREADS": "1"}).state == "OUT_OF_MEMORY"
