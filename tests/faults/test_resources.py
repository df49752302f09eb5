import pytest

from slurmfault import FaultNeverFired, faults, when

GROWS = 'python3 -uc \'a = b"x" * 2**25; print("ready"); b = b"x" * {}; print("grew")\''


def test_missing_proc_covers_all_nodes_and_later_steps_until_healed(fault_cluster, script):
    probe = "test -e /proc/stat && echo present || echo missing"
    hidden = fault_cluster.inject(faults.MissingProc(), when.output("one"))
    script_text = f"echo one; {probe}; srun sh -c '{probe}'; echo two; read < go; {probe}"
    fault_cluster.run("mkfifo go")
    job = script(script_text, "--nodes=2").wait_for(output="two")

    hidden.heal()

    fault_cluster.run("echo > go", on="c1")
    assert job.wait(timeout=60).output.split() == ["one", *["missing"] * 3, "two", "present"]


def test_kill_takes_one_array_task_and_spares_the_rest(fault_cluster, script):
    fault_cluster.inject(faults.Kill(), when.output("task 1 starts"))

    array = script("echo task $SLURM_ARRAY_TASK_ID starts; echo done", "--array=0-2").wait()

    assert [task.exit_code for task in array.tasks] == [0, 137, 0]


def test_kill_signals_the_named_process_only(fault_cluster, script):
    job = script(
        "sleep 601 & first=$!; sleep 602 &\n"
        'until [ "$(pgrep -cx sleep)" = 2 ]; do :; done\n'
        "echo up; wait $first; echo $?; kill $! && echo alive"
    )
    job.wait_for(output="up")
    with pytest.raises(FaultNeverFired, match="no such process"):
        fault_cluster.inject(faults.Kill(process="sleep 603"))

    fault_cluster.inject(faults.Kill("SIGUSR2", process="sleep 601"))

    assert job.wait(timeout=60).output.endswith("140\nalive\n")


@pytest.mark.slurmfault_needs("memory")
@pytest.mark.parametrize(
    ("free_mb", "growth", "state"),
    [(0, 0, "OUT_OF_MEMORY"), (30, 2**27, "OUT_OF_MEMORY"), (30, 2**20, "COMPLETED")],
)
def test_memory_pressure_brings_the_kernels_kill(fault_cluster, script, free_mb, growth, state):
    fault_cluster.inject(faults.MemoryPressure(free_mb=free_mb), when.output("ready"))

    job = script(GROWS.format(growth), "--mem=100G").wait(timeout=60)

    assert job.state == state
    assert ("grew\n" in job.output) == ("host-oom" not in job.signatures) == (state == "COMPLETED")


@pytest.mark.parametrize(
    ("fault", "code", "errno"),
    [
        (faults.OpenFileLimit(20), "[open('/dev/null') for _ in range(30)]", 24),
        (faults.ProcessLimit(1), "import os; os.fork()", 11),
    ],
)
def test_a_lowered_limit_is_met(fault_cluster, script, fault, code, errno):
    fault_cluster.inject(fault, when.output("ready"))

    job = script(f"exec python3 -uc \"print('ready'); {code}\"").wait(timeout=60)

    assert job.state == "FAILED"
    assert f"[Errno {errno}]" in job.output


@pytest.mark.parametrize("directory", ["/tmp", "/dev/shm"])
def test_scratch_fills_on_one_node_until_all_such_faults_heal(fault_cluster, directory):
    def fits(size, on="c1"):
        result = fault_cluster.run(f"head -c {size} /dev/zero > {directory}/file", on=on)
        fault_cluster.run(f"rm {directory}/file", on=on)
        assert result.returncode == 0 or "No space left on device" in result.stderr
        return result.returncode == 0

    roomy = fault_cluster.inject(faults.ScratchFull(directory, free_bytes=2**20, node="c1"))
    assert (fits("512K"), fits("2M"), fits("2M", on="c2")) == (True, False, True)
    full = fault_cluster.inject(faults.ScratchFull(directory, node="c1"))
    roomy.heal()
    assert not fits("1")
    full.heal()
    assert fits("2M")


@pytest.mark.parametrize(("quota", "signature"), [(False, "disk-full"), (True, "disk-quota")])
def test_a_full_disk_spares_the_log(fault_cluster, script, quota, signature):
    fault_cluster.inject(faults.DiskFull(free_bytes=100, quota=quota))

    job = script("echo small > a; head -c 1000 /dev/zero > b").wait(timeout=60)

    assert (job.state, fault_cluster.read_text("a")) == ("FAILED", "small\n")
    assert signature in job.signatures


def test_locks_can_be_unsupported(fault_cluster):
    fault_cluster.inject(faults.NoLocks())

    assert "No locks available" in fault_cluster.run("flock lock true").stderr
