import pytest

from slurmfault import faults, scenario, when

SOFTWARE = ["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]  # as in lightning_requeue
pytestmark = [pytest.mark.heavy, pytest.mark.slurmfault_site(conda=SOFTWARE, simulate_gpus=True)]
COUNTS_NO_ERRORS = """nvidia-smi --query-gpu=ecc.errors.uncorrected.volatile.total \\
    --format=csv,noheader | awk '$1 != 0 { exit 1 }'"""


def health_check(command):
    drain = 'scontrol update NodeName="$(hostname)" State=DRAIN Reason="bad GPU"'
    return pytest.mark.slurmfault_site(
        config={"HealthCheckProgram": "/etc/slurm/health.sh", "HealthCheckInterval": 1},
        files={"/etc/slurm/health.sh": f"#!/bin/sh\n{command} || {drain}\n"},
    )


def submit(cluster, *args, attempts=3):
    cluster.upload("train.py", "train.sbatch")
    return cluster.sbatch("train.sbatch", args=args, env={"ATTEMPTS": str(attempts)})


def course(job):
    return [(attempt.state, *attempt.nodes) for attempt in job.wait(timeout=300).attempts]


def break_the_gpu(cluster):
    cluster.inject(faults.GpuEccError(), when.output("step 2 done"))


ALWAYS_THERE = [("REQUEUED", "c1"), ("REQUEUED", "c1"), ("FAILED", "c1")]


@scenario.control("gpu-hardware-fault")
def test_with_a_sound_gpu_it_completes(fault_cluster):
    assert course(submit(fault_cluster)) == [("COMPLETED", "c1")]


@scenario.reproduces("gpu-hardware-fault")
def test_every_attempt_gets_the_dead_gpu(fault_cluster):
    break_the_gpu(fault_cluster)

    assert course(submit(fault_cluster)) == ALWAYS_THERE
    assert fault_cluster.run("sinfo -h -R").stdout == ""


@scenario.non_fix("gpu-hardware-fault")
@health_check("nvidia-smi")
def test_a_check_of_the_exit_status_misses_an_ecc_error(fault_cluster):
    break_the_gpu(fault_cluster)

    assert course(submit(fault_cluster)) == ALWAYS_THERE


@scenario.mitigation
@health_check(COUNTS_NO_ERRORS)
def test_a_check_of_the_count_drains_the_node(fault_cluster):
    break_the_gpu(fault_cluster)

    *before, last = course(submit(fault_cluster, attempts=50))

    assert (set(before), last) == ({("REQUEUED", "c1")}, ("COMPLETED", "c2"))
    assert "bad GPU" in fault_cluster.run("sinfo -h -R").stdout


@scenario.mitigation
def test_a_script_that_requeues_itself_elsewhere(fault_cluster):
    break_the_gpu(fault_cluster)

    assert course(submit(fault_cluster, "elsewhere")) == [("REQUEUED", "c1"), ("COMPLETED", "c2")]
