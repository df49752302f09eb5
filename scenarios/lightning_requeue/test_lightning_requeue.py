import re

import pytest

from slurmfault import faults, scenario, when

SOFTWARE = ["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]
pytestmark = [pytest.mark.heavy, pytest.mark.slurmfault_site(conda=SOFTWARE)]


def preempted(cluster, name, *options):
    cluster.upload("model.py", f"{name}.py", f"{name}.sbatch")
    cluster.inject(faults.Preempt(), when.output("epoch 4 starts"))
    return cluster.sbatch(f"{name}.sbatch", *options).wait(timeout=300)


def epochs(attempt):
    return list(map(int, re.findall(r"epoch (\d+) starts", attempt.output)))


@scenario.reproduces("preempted")
def test_a_requeued_job_ignores_its_checkpoint(fault_cluster):
    first, second = preempted(fault_cluster, "train").attempts

    assert (first.state, second.state) == ("PREEMPTED", "COMPLETED")
    assert "exists and is not empty" in second.output
    assert epochs(second) == [0, 1, 2, 3, 4, 5, 6, 7]


@scenario.non_fix("preempted")
def test_the_signal_for_auto_requeueing_does_not_come_at_a_preemption(fault_cluster):
    job = preempted(fault_cluster, "train", "--time=60", "--signal=USR1@90")

    assert "SLURM auto-requeueing enabled" in job.attempts[0].output
    assert epochs(job.attempts[1]) == [0, 1, 2, 3, 4, 5, 6, 7]


@scenario.mitigation
def test_with_ckpt_path_it_goes_on_from_its_last_epoch(fault_cluster):
    first, second = preempted(fault_cluster, "resume").attempts

    assert (first.state, second.state) == ("PREEMPTED", "COMPLETED")
    assert epochs(second) == [4, 5, 6, 7]
    assert float(fault_cluster.read_text("slope.txt")) == pytest.approx(1.76, abs=1e-3)
