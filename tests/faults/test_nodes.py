import pytest

from slurmfault import DeadlineExceeded, faults, when

SAVES = """python3 - <<'END'
for letter in b"ab":
    with open("state.bin", "wb") as file:
        file.write(bytes([letter]) * 100_000)
END"""


def test_a_lost_node_leaves_half_a_save_and_can_boot_again(fault_cluster, script):
    trigger = when.writing("state.bin", nth=2, after_bytes=1234)
    injection = fault_cluster.inject(faults.NodeLoss(), trigger)

    job = script(f"touch /tmp/local; {SAVES}", "--no-requeue").wait(timeout=90)

    assert (job.state, job.output) == ("NODE_FAIL", "")
    assert fault_cluster.read_text("state.bin") == "b" * 1234
    injection.heal()
    after = script("ls /tmp", f"--nodelist={job.attempts[0].nodes[0]}").wait(timeout=60)
    assert (after.state, after.output) == ("COMPLETED", "")


def test_a_frozen_nodes_job_is_requeued_elsewhere(fault_cluster, submit):
    fault_cluster.inject(faults.NodeFreeze(), when.output("step 3"))

    first, second = submit().wait(timeout=90).attempts

    assert (first.state, second.state) == ("NODE_FAIL", "COMPLETED")
    assert first.nodes != second.nodes
    assert "step 4" not in first.output


@pytest.mark.slurmfault_site(config={"SlurmdTimeout": 300})
@pytest.mark.parametrize("fault", [faults.NodeFreeze(), faults.NetworkPartition()], ids=repr)
def test_a_short_absence_only_holds_the_job_up(fault_cluster, submit, fault):
    injection = fault_cluster.inject(fault, when.output("step 3"))
    job = submit()
    injection.wait()
    with pytest.raises(DeadlineExceeded):
        job.wait_for(output="step 4", timeout=1)

    injection.heal()

    assert [attempt.state for attempt in job.wait(timeout=90).attempts] == ["COMPLETED"]


def test_a_partition_may_spare_the_filesystem_and_other_peers(fault_cluster):
    fault = faults.NetworkPartition("c1", peers=["c2"], filesystem=False, reject=True)
    injection = fault_cluster.inject(fault)

    assert "No route to host" in fault_cluster.run(": > /dev/tcp/c2/1", on="c1").stderr
    assert "Connection refused" in fault_cluster.run(": > /dev/tcp/login/1", on="c1").stderr
    assert fault_cluster.run("echo x > file", on="c1").returncode == 0
    injection.heal()
    assert "Connection refused" in fault_cluster.run(": > /dev/tcp/c2/1", on="c1").stderr


def test_a_drained_node_takes_no_job_until_both_drains_are_healed(fault_cluster, script):
    first, second = (fault_cluster.inject(faults.Drain("c1")) for _ in range(2))
    job = script("true", "--nodelist=c1")
    first.heal()
    assert script("hostname").wait(timeout=60).output == "c2\n"
    assert job.state == "PENDING"

    second.heal()

    assert job.wait(timeout=60).state == "COMPLETED"
