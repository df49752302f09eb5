"""The configuration that Slurm 20.11 gets on a cgroup v2 host, forced on any host."""

import pytest

from slurmfault import HostError, faults, when

pytestmark = pytest.mark.slurmfault_site(
    config={"ProctrackType": "proctrack/linuxproc", "TaskPlugin": "task/none"}
)


def test_a_fault_reaches_an_orphan_and_spares_another_job(fault_cluster, script):
    # The pipe closes when the orphan ends.
    text = "(env -i setsid sh -c 'echo up; exec sleep 601' &) | cat; echo the orphan ended"
    first, second = (script(text, "--nodelist=c1").wait_for(output="up") for _ in range(2))

    fault_cluster.inject(faults.Kill(process="sleep 601"), job=first)

    assert first.wait(timeout=60).output == "up\nthe orphan ended\n"
    assert (second.state, second.output) == ("RUNNING", "up\n")


def test_missing_proc_covers_every_step(fault_cluster, script):
    probe = "test -e /proc/stat && echo present || echo missing"
    fault_cluster.inject(faults.MissingProc(), when.output("one"))

    job = script(f"echo one; {probe}; srun sh -c '{probe}'", "--nodes=2").wait(timeout=60)

    assert job.output.split() == ["one", *["missing"] * 3]


@pytest.mark.parametrize("launcher", ["exec", "srun"])
def test_preemption_lands_at_its_trigger(fault_cluster, submit, launcher):
    fault_cluster.inject(faults.Preempt(), when.output("step 3"))

    first, second = submit(habits="linger", launcher=launcher).wait(timeout=60).attempts

    assert (first.state, second.state) == ("PREEMPTED", "COMPLETED")
    assert "step 4" not in first.output


def test_memory_pressure_says_what_is_missing(fault_cluster, script):
    script("echo up; sleep 600").wait_for(output="up")

    with pytest.raises(HostError, match="has no memory cgroup"):
        fault_cluster.inject(faults.MemoryPressure())


@pytest.mark.slurmfault_site(
    config={
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "UnkillableStepTimeout": 4,
    }
)
def test_slurm_notices_a_task_that_it_cannot_kill(fault_cluster, script):
    if fault_cluster.slurm == "26.05":
        pytest.skip("needs a Slurm that watches a task which outlasts SIGTERM, and 26.05 does not")
    fault_cluster.write_text("input", "data\n")
    hang = fault_cluster.inject(faults.FileHang(path="input", op="open", killable=False))
    job = script("exec cat input")
    hang.wait()

    fault_cluster.run(f"scancel {job.id}")

    job.wait_for(output="NOT ENDING WITH SIGNALS")
