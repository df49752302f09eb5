import pytest

from slurmfault import scenario

SOFTWARE = ["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]  # as in lightning_requeue
pytestmark = [pytest.mark.heavy, pytest.mark.slurmfault_site(conda=SOFTWARE, simulate_gpus=True)]


def load(cluster, *args, gpus=1, env=None):
    cluster.upload("model.py", "model.sbatch")
    cluster.sbatch("model.sbatch", "--gres=gpu:4", args=["save", "cuda:3"]).wait()
    return cluster.sbatch(
        "model.sbatch", f"--gres=gpu:{gpus}", args=["load", *args], env=env
    ).wait()


@scenario.control("gpu-software-mismatch")
def test_a_job_with_four_gpus_loads_it(fault_cluster):
    assert load(fault_cluster, gpus=4).output == "loaded tensor([0, 1, 2], device='cuda:3')\n"


@scenario.reproduces("gpu-software-mismatch")
def test_a_job_with_one_gpu_has_no_device_3(fault_cluster):
    job = load(fault_cluster)

    assert job.state == "FAILED"
    assert "on CUDA device 3 but torch.cuda.device_count() is 1" in job.output


@scenario.non_fix("gpu-software-mismatch")
def test_naming_gpu_3_leaves_the_job_none(fault_cluster):
    job = load(fault_cluster, env={"CHOSEN_GPU": "3"})

    assert "but torch.cuda.is_available() is False" in job.output


@scenario.mitigation("gpu-software-mismatch")
def test_map_location(fault_cluster):
    job = load(fault_cluster, "cuda:0")

    assert job.output == "loaded tensor([0, 1, 2], device='cuda:0')\n"
