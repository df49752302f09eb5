import re

import pytest

from slurmfault import faults, scenario, when

SOFTWARE = ["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]  # as in lightning_requeue
pytestmark = [
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(conda=SOFTWARE, simulate_gpus=True, gpu_memory_mb=60),
]


def submit(cluster, way="plain", *, version="2.0"):
    library = f"../leak_after_resume/runstats-{version}/runstats.py"
    cluster.upload("train.py", "train.sbatch", library)
    return cluster.sbatch("train.sbatch", args=[way])


def course(run):
    """Its state, and the first and the last iteration that it finished."""
    numbers = re.findall(r"iteration (\d+) done", run.output)
    return run.state, int(numbers[0]), int(numbers[-1])


@scenario.control("gpu-oom")
def test_with_the_authors_version_it_fits(fault_cluster):
    assert course(submit(fault_cluster, version="1.0").wait()) == ("COMPLETED", 1, 100)


@scenario.reproduces("gpu-oom")
def test_it_dies_after_exactly_14_iterations(fault_cluster):
    assert course(submit(fault_cluster).wait()) == ("FAILED", 1, 14)


@scenario.reproduces("gpu-oom", "preempted")
def test_resumed_after_75_on_another_node_it_dies_after_89(fault_cluster):
    fault_cluster.write_text("checkpoint.txt", "70")
    preemption = fault_cluster.inject(faults.Preempt(), when.output("iteration 75 done"))
    job = submit(fault_cluster)
    preemption.wait()
    fault_cluster.run(f"scontrol update JobId={job.id} ExcNodeList=c1")

    first, second = job.wait().attempts

    assert (course(first), course(second)) == (("PREEMPTED", 71, 75), ("FAILED", 76, 89))
    assert first.nodes != second.nodes


@scenario.non_fix("gpu-oom")
def test_emptying_the_cache_frees_nothing_that_is_still_referenced(fault_cluster):
    assert course(submit(fault_cluster, "empty-cache").wait()) == ("FAILED", 1, 14)


@scenario.mitigation("gpu-oom")
def test_a_copy_on_the_cpu_leaves_the_gpu_free(fault_cluster):
    assert course(submit(fault_cluster, "on-cpu").wait()) == ("COMPLETED", 1, 100)
