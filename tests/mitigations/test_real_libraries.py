"""The mitigations with numpy, h5py, netCDF4, safetensors and PyTorch."""

import itertools
import re

import pytest

from slurmfault import faults

LIBRARIES = ["python=3.12", "pytorch * cpu_generic*", "numpy", "h5py", "netcdf4", "safetensors"]
# proctrack/linuxproc signals a task's children too, which proctrack/cgroup does only if told to.
CONFIG = {"KillWait": 20, "ProctrackType": "proctrack/linuxproc"}
pytestmark = [
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(conda=LIBRARIES, grace_time=60, config=CONFIG),
]

TO_A_FILE = ["np.save", "np.savez", "tofile", "torch", "torch-legacy", "h5py"]
TO_A_PATH = ["np.save", "np.savez", "memmap", "torch", "h5py", "netcdf", "safetensors"]
WRITERS = [f"file:{name}" for name in TO_A_FILE] + [f"path:{name}" for name in TO_A_PATH]
READERS = ["file:np.save", "file:np.savez", "file:torch", "file:h5py"]


@pytest.fixture
def ask(fault_cluster):
    fault_cluster.upload("programs/libraries.py")
    fault_cluster.run(
        "mkdir out; rm -f /tmp/request /tmp/reply; mkfifo /tmp/request /tmp/reply;"
        "OMP_NUM_THREADS=1 python3 libraries.py > /tmp/log 2>&1 &"
    )
    return lambda line: fault_cluster.run(f"echo {line} > /tmp/request; cat /tmp/reply").stdout


def at_each_operation(cluster, action, errno, **options):
    """Run `action` with a fault at its first file operation, then at its second, and so on."""
    for nth in itertools.count(1):
        fault = faults.FileError(errno, path="/shared/work/out**", nth=nth, **options)
        injection = cluster.inject(fault, required=False)
        outcome = action(nth)
        injection.heal()
        if not injection.hits:
            assert nth > 1
            return
        yield nth, outcome


def test_every_writer_outlasts_one_error_at_any_operation(fault_cluster, ask):
    wrong = {}
    for writer in WRITERS:
        assert ask(f"save {writer} 0") == "ok"
        saves = at_each_operation(fault_cluster, lambda n, w=writer: ask(f"save {w} {n}"), "EIO")
        for nth, saved in saves:
            outcome = saved, ask(f"load {writer} {nth}")
            if outcome != ("ok", "ok"):
                wrong[writer, nth] = outcome

    assert wrong == {}


def test_the_old_file_survives_a_disk_that_fills_at_any_write(fault_cluster, ask):
    wrong = {}
    for writer in WRITERS:
        assert ask(f"save {writer} 0") == "ok"
        saves = at_each_operation(
            fault_cluster, lambda _, w=writer: ask(f"save {w} 1"), "ENOSPC", op="write", times=999
        )
        for nth, saved in saves:
            outcome = saved, ask(f"load {writer} 0")
            if outcome != ("raised OSError(28, 'No space left on device')", "ok"):
                wrong[writer, nth] = outcome

    assert wrong == {}


def test_every_loader_outlasts_a_stale_handle_at_any_operation(fault_cluster, ask):
    wrong = {}
    for reader in READERS:
        assert ask(f"save {reader} 0") == "ok"
        loads = at_each_operation(fault_cluster, lambda _, r=reader: ask(f"load {r} 0"), "ESTALE")
        wrong |= {(reader, nth): outcome for nth, outcome in loads if outcome != "ok"}

    assert wrong == {}


def train(cluster, command, *options):
    cluster.upload("programs/train.py")
    cluster.write_text("job.sh", f"#!/bin/sh\nexport OMP_NUM_THREADS=1\n{command}\n")
    job = cluster.sbatch("job.sh", "--requeue", "--open-mode=append", "--time=600", *options)
    return job.wait_for(output="step 6 done")


@pytest.mark.parametrize(
    ("start_method", "loop", "event"),
    [
        ("fork", "plain", "warning"),
        ("fork", "plain", "preemption"),
        ("spawn", "plain", "warning"),
        ("spawn", "iterate", "preemption"),
    ],
)
def test_training_with_loader_workers_saves_and_resumes(fault_cluster, start_method, loop, event):
    job = train(fault_cluster, f"srun python3 -u train.py {start_method} {loop}", "--signal=USR1")

    fault = faults.TimeLimit(time_to_act=60) if event == "warning" else faults.Preempt()
    fault_cluster.inject(fault, job=job)

    assert job.wait(timeout=240).state == "COMPLETED"
    assert job.attempts[0].state == "REQUEUED"
    assert "resumed after step" in job.attempts[1].output
    assert "Traceback" not in job.attempts[-1].output


def test_distributed_training_in_an_array_saves_one_step_on_both_nodes(fault_cluster):
    fault_cluster.upload("programs/distributed.py")
    script = "srun --kill-on-bad-exit=1 python3 -u distributed.py"
    fault_cluster.write_text("job.sh", f"#!/bin/sh\nexport OMP_NUM_THREADS=1\n{script}\n")
    array = fault_cluster.sbatch("job.sh", "-N2", "--array=7", "--requeue", "--open-mode=append")
    job = array.tasks[0].wait_for(output="step 3 done", timeout=240)

    # A signal never reaches all tasks in the same step. Here it reaches only one.
    fault_cluster.inject(faults.Kill("USR1", process="distributed.py", node="c2"), job=job)

    assert job.wait(timeout=240).state == "COMPLETED", job.output
    assert [attempt.state for attempt in job.attempts] == ["REQUEUED", "COMPLETED"]
    first, second = re.findall(r"resumed after step (\d+)", job.attempts[1].output)
    assert first == second
