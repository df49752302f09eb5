"""The faults of a GPU, as staff and Slurm meet them."""

import pytest

from slurmfault import FaultNeverFired, UsageError, faults, when

pytestmark = pytest.mark.slurmfault_site(simulate_gpus=True, gpu_memory_mb=64)
ECC = "ecc.errors.uncorrected.volatile.total"
ALL = [faults.GpuLost, faults.GpuEccError, faults.GpuMemoryPressure]


def test_a_lost_gpu_fails_nvidia_smi_and_slurm_knows_nothing(fault_cluster, script):
    loss = fault_cluster.inject(faults.GpuLost(0, "c1"))

    on_it = script("nvidia-smi", "--gres=gpu:1", "-w", "c1").wait()

    assert (on_it.exit_code, "GPU is lost" in on_it.output) == (15, True)
    assert fault_cluster.run("nvidia-smi -i 1", on="c1").returncode == 0
    assert fault_cluster.run("nvidia-smi", on="c2").returncode == 0
    loss.heal()
    assert fault_cluster.run("nvidia-smi", on="c1").returncode == 0


def test_an_ecc_error_is_counted_and_fails_nothing_of_nvidia_smi(fault_cluster, query):
    fault_cluster.inject(faults.GpuEccError(2, "c1"))

    assert query(ECC) == ["0", "0", "1", "0"]
    assert fault_cluster.run("nvidia-smi", on="c1").returncode == 0


def test_by_default_it_is_the_jobs_first_gpu(fault_cluster, hold, script, query):
    hold(1)
    fault_cluster.inject(faults.GpuEccError(), when.output("up"))
    script("echo up; echo on; exec sleep 60", "--gres=gpu:2", "-w", "c1").wait_for(output="on")

    assert query(ECC) == ["0", "1", "0", "0"]


def test_pressure_leaves_that_much_beside_what_is_held(fault_cluster, hold, query):
    hold(20)
    fault_cluster.inject(faults.GpuMemoryPressure(free_mb=5))

    answers = fault_cluster.run("for n in 6 5; do python3 hold.py 0 $n briefly; done", on="c1")

    assert (answers.stdout, query("memory.free")[0]) == ("refused\ngranted\n", "5")


@pytest.mark.parametrize("first", [0, 1])
def test_two_of_a_kind_heal_in_any_order(fault_cluster, query, first):
    left = (10, 30)
    pressures = [fault_cluster.inject(faults.GpuMemoryPressure(mb, 0, "c1")) for mb in left]
    errors = [fault_cluster.inject(faults.GpuEccError(0, "c1")) for _ in left]
    seen = [query(f"memory.free,{ECC}")[0]]
    for each in (first, 1 - first):
        pressures[each].heal()
        errors[each].heal()
        seen.append(query(f"memory.free,{ECC}")[0])

    assert seen == ["10, 1", f"{left[1 - first]}, 1", "64, 0"]


@pytest.mark.parametrize("kind", ALL)
def test_a_fault_of_a_gpu_that_nothing_uses_was_not_felt(fault_cluster, script, kind):
    fault = fault_cluster.inject(kind(index=3, node="c1"), required=False)

    script("nvidia-smi", "--gres=gpu:1", "-w", "c1").wait()

    assert (fault.fired, fault.hits) == (True, 0)


def test_a_gpu_that_is_not_there_is_named(fault_cluster, script):
    with pytest.raises(UsageError, match="c1 has 4, numbered from 0"):
        fault_cluster.inject(faults.GpuLost(4, "c1"))
    script("echo up; exec sleep 60").wait_for(output="up")
    with pytest.raises(FaultNeverFired, match="has no GPU on c1"):
        fault_cluster.inject(faults.GpuLost())


@pytest.mark.slurmfault_site(
    config={"Epilog": "/etc/slurm/epilog.sh"},
    files={"/etc/slurm/epilog.sh": "#!/bin/sh\nexec /usr/bin/nvidia-smi\n"},
)
def test_an_epilog_sees_all_gpus_and_drains_the_node(fault_cluster, script):
    fault_cluster.inject(faults.GpuLost(3, "c1"))

    job = script("nvidia-smi -L", "--gres=gpu:1", "-w", "c1").wait()

    assert job.state == "COMPLETED"
    assert "c1" in fault_cluster.run("until sinfo -R | grep Epilog; do sleep 0.2; done").stdout
