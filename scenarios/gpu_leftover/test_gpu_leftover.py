import pytest

from slurmfault import scenario

SOFTWARE = ["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]  # as in lightning_requeue
pytestmark = [
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(conda=SOFTWARE, simulate_gpus=True, gpu_memory_mb=60),
]
BY_PARENTS = {"ProctrackType": "proctrack/linuxproc", "TaskPlugin": "task/none"}
EPILOG = """#!/bin/sh
export PATH=/usr/bin:/bin
[ -n "$SLURM_JOB_GPUS" ] || exit 0
nvidia-smi --id="$SLURM_JOB_GPUS" --query-compute-apps=pid --format=csv,noheader | xargs -r kill -9
"""


def train(cluster, *options, after_a_server=True):
    cluster.upload("model.py", "serve.sbatch", "train.sbatch")
    if after_a_server:
        assert cluster.sbatch("serve.sbatch", "--nodelist=c1").wait().output == "ready\n"
    return cluster.sbatch("train.sbatch", *(options or ["--nodelist=c1"])).wait()


@scenario.control("gpu-oom")
@pytest.mark.slurmfault_site(config=BY_PARENTS)
def test_on_an_empty_gpu_it_fits(fault_cluster):
    assert train(fault_cluster, after_a_server=False).state == "COMPLETED"


@scenario.reproduces("gpu-oom")
@pytest.mark.slurmfault_site(config=BY_PARENTS)
def test_the_server_outlives_its_job_and_the_next_has_no_room(fault_cluster):
    job = train(fault_cluster)

    query = "nvidia-smi --query-compute-apps=pid --format=csv,noheader"
    server = fault_cluster.run(query, on="c1").stdout.strip()
    assert f"Process {server} has 40.00 MiB memory in use" in job.output
    assert "this process has 0 bytes memory in use" in job.output


@scenario.mitigation("gpu-oom")
@pytest.mark.slurmfault_site(config=BY_PARENTS)
def test_avoiding_the_node(fault_cluster):
    assert train(fault_cluster, "--exclude=c1").state == "COMPLETED"


@scenario.mitigation("gpu-oom")
@pytest.mark.slurmfault_site(
    config={**BY_PARENTS, "Epilog": "/etc/slurm/epilog.sh"}, files={"/etc/slurm/epilog.sh": EPILOG}
)
def test_an_epilog_kills_what_is_left_on_the_jobs_gpus(fault_cluster):
    assert train(fault_cluster).state == "COMPLETED"


@scenario.mitigation("gpu-oom")
@pytest.mark.slurmfault_needs("memory")
def test_cgroups_let_no_process_escape(fault_cluster):
    assert train(fault_cluster).state == "COMPLETED"
