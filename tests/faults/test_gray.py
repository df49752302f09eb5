"""The faults that leave a node up."""

import pytest

from slurmfault import DeadlineExceeded, FaultNeverFired, UsageError, faults, when

COMPUTES = """exec python3 -u -c '
while True:
    sum(range(10_000_000))
    print("round")'"""


def stays_short_of(job, text):
    with pytest.raises(DeadlineExceeded):
        job.wait_for(output=text, timeout=1)


class TestHang:
    def test_the_process_goes_on_once_both_hangs_are_healed(self, fault_cluster, submit):
        hangs = [fault_cluster.inject(faults.Hang(), when.output("step 3")) for _ in range(2)]
        job = submit()
        hangs[1].wait()
        hangs[0].heal()
        stays_short_of(job, "step 4")

        hangs[1].heal()

        assert job.wait().output == "".join(f"step {n}\n" for n in range(1, 6))

    def test_the_other_ranks_go_on(self, fault_cluster, script):
        ranks = """srun bash -c 'echo "rank $SLURM_PROCID is up"; read < /tmp/go.$SLURM_PROCID
            echo "rank $SLURM_PROCID is done"'"""
        for rank, node in enumerate(("c1", "c2")):
            fault_cluster.run(f"mkfifo /tmp/go.{rank}", on=node)
        hang = fault_cluster.inject(faults.Hang(rank=1), when.output("is up", nth=2))
        job = script(ranks, "--nodes=2")
        hang.wait()
        for rank, node in enumerate(("c1", "c2")):
            fault_cluster.start(f"echo > /tmp/go.{rank}", on=node)

        job.wait_for(output="rank 0 is done")
        stays_short_of(job, "rank 1 is done")
        hang.heal()
        assert job.wait().state == "COMPLETED"

    def test_a_launchers_own_rank_gives_way_to_those_of_its_workers(self, fault_cluster, script):
        worker = "echo up $((RANK)); sleep 2; echo done $RANK"
        launcher = f"RANK=1 bash -c '{worker}' & RANK=0 bash -c '{worker}' & wait; echo launcher"
        fault_cluster.write_text("launcher.sh", launcher)
        fault_cluster.inject(faults.Hang("bash", rank=0), when.output("up", nth=2))

        job = script("srun bash launcher.sh").wait_for(output="done 1")

        stays_short_of(job, "done 0")

    def test_a_rank_that_the_job_lacks_is_named(self, fault_cluster, script):
        script("echo up; exec sleep 60").wait_for(output="up")

        with pytest.raises(FaultNeverFired, match="has no rank 0"):
            fault_cluster.inject(faults.Hang(rank=0))

    @pytest.mark.parametrize(("habits", "status"), [("", "143"), ("trap", "137")])
    def test_only_a_signal_without_a_handler_ends_it(self, fault_cluster, submit, habits, status):
        fault_cluster.inject(faults.Hang(), when.output("step 3"))
        launcher = "trap 'echo $?' EXIT; timeout --preserve-status --foreground -k 2 3"

        job = submit(habits=habits, launcher=launcher).wait()

        assert job.output.endswith(f"{status}\n")

    def test_it_outlasts_a_freeze_and_ends_with_a_preemption(self, fault_cluster, submit):
        hang = fault_cluster.inject(faults.Hang(), when.output("step 3"))
        job = submit()
        hang.wait()
        fault_cluster.inject(faults.NodeFreeze()).heal()
        stays_short_of(job, "step 4")

        fault_cluster.inject(faults.Preempt())

        assert [attempt.state for attempt in job.wait().attempts] == ["PREEMPTED", "COMPLETED"]


class TestLostMount:
    def test_the_node_takes_jobs_and_fails_them_until_healed(self, fault_cluster, script):
        first, second = (fault_cluster.inject(faults.LostMount("c1")) for _ in range(2))
        lost = script("echo hello").wait()
        assert (lost.state, lost.output, lost.attempts[0].nodes) == ("FAILED", "", ("c1",))
        assert script("echo hello", "--exclude=c1").wait().output == "hello\n"
        first.heal()
        assert "Stale file handle" in fault_cluster.run("true", on="c1").stderr

        second.heal()

        assert script("echo hello", "--nodelist=c1").wait().output == "hello\n"

    def test_a_running_job_loses_its_open_files_too(self, fault_cluster, script):
        fault_cluster.write_text("input", "data\n")
        fault_cluster.inject(faults.LostMount(), when.output("up"))

        job = script("exec 3< input; cat input; echo up; cat <&3 > /dev/null || exit 7").wait()

        assert job.exit_code == 7

    def test_a_node_that_nothing_uses_has_not_felt_it(self, fault_cluster, script):
        injection = fault_cluster.inject(faults.LostMount("c2"), required=False)

        script("true", "--nodelist=c1").wait()

        assert injection.hits == 0


class TestSlowNode:
    """benchmarks/faults.py measures the factor."""

    def test_it_lasts_until_the_last_such_fault_is_healed(self, fault_cluster, script):
        job = script(COMPUTES).wait_for(output="round")
        first, second = (fault_cluster.inject(faults.SlowNode(n)).wait() for n in (6, 3))
        first.heal()
        before = (first.hits, second.hits)

        job.wait_for(output="round\n" * (job.output.count("round") + 3))

        assert first.hits == before[0]
        assert second.hits > before[1]
        second.heal()
        states = fault_cluster.run("for _ in {1..30}; do ps -u user -o stat=; done", on="c1")
        assert "t" not in states.stdout

    def test_a_job_that_only_waits_or_runs_elsewhere_has_not_felt_it(self, fault_cluster, script):
        waits = script("echo up; exec sleep 2", "--nodelist=c1").wait_for(output="up")
        script(COMPUTES, "--nodelist=c2").wait_for(output="round")
        injection = fault_cluster.inject(faults.SlowNode(2, "c1"), required=False)

        waits.wait()

        assert injection.hits == 0

    def test_a_slowed_job_is_still_held_at_its_trigger(self, fault_cluster, script):
        fault_cluster.inject(faults.SlowNode(3, "c1"))
        fault_cluster.inject(faults.Kill(), when.output("round", nth=2))

        job = script(COMPUTES).wait()

        assert (job.exit_code, job.output.count("round")) == (137, 2)


class TestPacketLoss:
    COUNT = """python3 - <<'END'
import socket
receiver = socket.socket(type=socket.SOCK_DGRAM)
receiver.bind(("", 7000))
print("listening", flush=True)
count = 0
try:
    receiver.settimeout(30)
    while receiver.recv(9):
        count += 1
        receiver.settimeout(1)
except socket.timeout:
    print(count)
END"""

    def arrived(self, cluster, sender, receiver):
        listener = cluster.start(self.COUNT, on=receiver).wait_for(output="listening")
        cluster.run(f"for n in {{1..200}}; do echo > /dev/udp/{receiver}/7000; done", on=sender)
        return int(listener.wait().output.split()[-1])

    def test_that_share_is_lost_both_ways_and_only_with_the_peers(self, fault_cluster):
        injection = fault_cluster.inject(faults.PacketLoss(0.5, "c1", ["c2"]))
        assert injection.hits == 0
        there, back = (self.arrived(fault_cluster, *way) for way in (("c1", "c2"), ("c2", "c1")))
        # Each is seven standard deviations wide.
        assert 50 < there < 150
        assert 50 < back < 150
        assert injection.hits == 400 - there - back
        assert self.arrived(fault_cluster, "login", "c1") == 200

        fault_cluster.inject(faults.NetworkPartition("c2", peers=["login"])).heal()
        injection.heal()

        assert self.arrived(fault_cluster, "c1", "c2") == 200
        assert injection.hits == 400 - there - back


class TestCorrupt:
    @pytest.mark.parametrize(
        ("how", "left"), [("truncate", "1234"), ("zeros", "1234\0\0\0\0"), ("flip", "12345778")]
    )
    def test_every_host_reads_the_damage_under_the_old_date(self, fault_cluster, how, left):
        fault_cluster.run("printf 12345678 | tee a.bin > b.txt; ln a.bin also.bin")
        look = "stat -c %y a.bin >&2; cat a.bin b.txt"
        before = fault_cluster.run(look, on="c1")

        injection = fault_cluster.inject(faults.Corrupt("*.bin", how))

        assert injection.hits == 0
        after = fault_cluster.run(look, on="c1")
        assert (after.stdout, after.stderr) == (left + "12345678", before.stderr)
        assert injection.hits == 1

    def test_a_file_that_is_replaced_unread_has_not_been_felt(self, fault_cluster):
        fault_cluster.run("echo old | tee a.bin > b.bin")
        injection = fault_cluster.inject(faults.Corrupt("*.bin"), required=False)

        fault_cluster.run("echo new > a.bin; echo new > c; mv c b.bin; cat a.bin b.bin")

        assert injection.hits == 0

    def test_with_nothing_to_damage_it_does_not_fire(self, fault_cluster):
        fault_cluster.run(": > empty.bin; head -c 9 /dev/zero > blank.bin; ln -s /etc/passwd l.bin")

        with pytest.raises(FaultNeverFired, match="anything to damage"):
            fault_cluster.inject(faults.Corrupt("*.bin", "zeros"))


class TestFileQuota:
    def test_only_new_names_count_and_deleting_frees(self, fault_cluster):
        def refused(command):
            return "Disk quota exceeded" in fault_cluster.run(command).stderr

        fault_cluster.run("touch old")
        fault_cluster.inject(faults.FileQuota(2))

        assert not refused("touch a; mkdir b; echo more >> a; echo new > old; ln a same")
        assert all(map(refused, ("touch c", "mkdir c", "ln -s a c")))
        assert refused("rm same; touch c")
        assert not refused("rmdir b; touch c")
        assert not refused("mv c old; touch d")
        assert refused("touch e")


@pytest.mark.slurmfault_site(config={"UnkillableStepTimeout": 4})
class TestUnkillable:
    @staticmethod
    def stuck(cluster, script, text="cat input; echo read"):
        cluster.write_text("input", "data\n")
        hang = cluster.inject(faults.FileHang(path="input", op="open", killable=False))
        job = script(text)
        hang.wait()
        return hang, job

    def test_slurm_gives_up_on_the_kill_and_drains_the_node(self, fault_cluster, script):
        hang, job = self.stuck(fault_cluster, script)

        fault_cluster.run(f"scancel {job.id}")

        job.wait_for(output="NOT ENDING WITH SIGNALS").wait()
        assert "Kill task failed" in fault_cluster.run("sinfo -R -o %E").stdout
        assert fault_cluster.run("ps -C cat -o stat=", on="c1").stdout.startswith("D")
        hang.heal()
        assert fault_cluster.run("timeout 20 pidwait cat; pgrep cat", on="c1").stdout == ""

    def test_only_26_05_overlooks_a_script_that_is_stuck_itself(self, fault_cluster, script):
        _, job = self.stuck(fault_cluster, script, "exec cat input")

        fault_cluster.run(f"scancel {job.id}")

        if fault_cluster.slurm == "26.05":
            with pytest.raises(DeadlineExceeded, match="COMPLETING"):
                job.wait_for(output="NOT ENDING WITH SIGNALS", timeout=20)
            assert fault_cluster.run("sinfo -hR").stdout == ""
        else:
            job.wait_for(output="NOT ENDING WITH SIGNALS")

    def test_a_lost_node_ends_it(self, fault_cluster, script):
        self.stuck(fault_cluster, script)

        fault_cluster.inject(faults.NodeLoss("c1")).heal()

        assert fault_cluster.run("pgrep -x cat", on="c1").stdout == ""


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: faults.Hang(rank=-1), "rank must be a whole number"),
        (lambda: faults.SlowNode(1), "factor must be a number above 1"),
        (lambda: faults.SlowNode(float("nan")), "factor must be a number above 1"),
        (lambda: faults.PacketLoss(20), "share must be a number above 0, up to 1"),
        (lambda: faults.PacketLoss(0.1, peers="c2"), "peers must be a list"),
        (lambda: faults.Corrupt("*.pt", "zero"), "Did you mean 'zeros'"),
        (lambda: faults.FileQuota(-1), "free_files must be"),
        (lambda: faults.FileHang(killable="no"), "killable must be True or False"),
    ],
)
def test_a_bad_setting_is_refused(make, complaint):
    with pytest.raises(UsageError, match=complaint):
        make()
