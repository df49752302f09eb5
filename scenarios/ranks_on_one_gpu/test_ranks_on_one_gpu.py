import pytest

from slurmfault import scenario

SOFTWARE = ["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]  # as in lightning_requeue
pytestmark = [
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(conda=SOFTWARE, simulate_gpus=True, gpu_memory_mb=60),
]
SMALL, LARGE = "1", "40"


def train(cluster, *args, tasks=2, env=None):
    cluster.upload("train.py", "train.sbatch")
    return cluster.sbatch("train.sbatch", f"--ntasks={tasks}", args=args, env=env).wait()


@scenario.control("nccl-error", "gpu-oom")
def test_one_rank_works(fault_cluster):
    assert train(fault_cluster, LARGE, tasks=1).output == "rank 0 has the sum 1\n"


@scenario.reproduces("nccl-error")
def test_nccl_refuses_two_ranks_on_one_gpu(fault_cluster):
    job = train(fault_cluster, SMALL)

    assert job.state == "FAILED"
    assert "Duplicate GPU detected" in job.output


@scenario.reproduces("gpu-oom")
def test_a_larger_model_runs_out_of_memory_before_that(fault_cluster):
    job = train(fault_cluster, LARGE)

    assert "GPU 0 has a total capacity of 60.00 MiB of which 20.00 MiB is free" in job.output


@scenario.mitigation("nccl-error", "gpu-oom")
def test_each_rank_chooses_its_gpu(fault_cluster):
    assert train(fault_cluster, LARGE, "choose").output.count("has the sum 2") == 2


@scenario.mitigation("nccl-error", "gpu-oom")
def test_slurm_binds_each_task_to_one_gpu(fault_cluster):
    job = train(fault_cluster, LARGE, env={"BINDING": "map_gpu:0,1"})

    assert job.output.count("has the sum 2") == 2
