"""A fault that changed nothing has no hit, and says why."""

import pytest

from slurmfault import DeadlineExceeded, UsageError, faults, when


def why_no_hit(injection):
    assert (injection.fired, injection.hits) == (True, 0)
    injection.heal()
    with pytest.raises(DeadlineExceeded) as caught:
        injection.wait()
    return str(caught.value)


def test_a_time_limit_counts_by_its_warning_or_by_the_limit(fault_cluster, script):
    def run(signal, rest, seconds):
        limit = faults.TimeLimit(time_to_act=seconds)
        injection = fault_cluster.inject(limit, when.output("up"), required=False)
        return injection, script(f"echo up; {rest}", "--time=60", f"--signal={signal}").wait().state

    unheard, state = run("USR1@120", "true", 600)
    assert state == "COMPLETED"
    assert "the steps that srun starts" in why_no_hit(unheard)
    met, state = run("USR1@120", "sleep 600", 0.1)
    assert (state, met.hits) == ("TIMEOUT", 1)
    heard, state = run("B:URG@120", "true", 600)  # a signal that comes routinely too
    assert (state, heard.hits) == ("COMPLETED", 1)


@pytest.mark.slurmfault_site(grace_time=300, preempt_mode="cancel")
def test_a_job_that_ends_unsignalled_in_its_grace_time(fault_cluster, script):
    injection = fault_cluster.inject(faults.Preempt(), when.output("up"), required=False)

    job = script("echo up; echo done").wait(timeout=60)

    assert job.output == "up\ndone\n"
    if job.state == "PREEMPTED":  # as Slurm records it from 24.11
        assert injection.hits == 1
    else:
        assert "grace time" in why_no_hit(injection)


def test_a_limit_that_is_no_tighter_than_what_there_was(fault_cluster, script):
    loose = [
        faults.OpenFileLimit(600),
        faults.ProcessLimit(10**6),
        faults.ScratchFull(free_bytes=1 << 40),
    ]
    injections = [fault_cluster.inject(each, when.output("up"), required=False) for each in loose]

    script("ulimit -Sn 500; echo up").wait(timeout=60)

    files, processes, scratch = map(why_no_hit, injections)
    assert "had a limit above 600" in files
    assert "had a limit above 1000000" in processes
    assert "/tmp had no more than that free" in scratch


def test_a_rewrite_counts_only_the_output_that_it_changed(fault_cluster):
    rewrite = fault_cluster.inject(faults.Rewrite("sinfo", lambda text: text.replace("idle", "?")))

    fault_cluster.run("sinfo -h -o %P")
    assert rewrite.hits == 0
    assert (fault_cluster.run("sinfo -h -o %T").stdout, rewrite.hits) == ("?\n", 1)


def test_a_partition_between_a_node_and_itself_is_refused(fault_cluster):
    with pytest.raises(UsageError, match="off from itself"):
        fault_cluster.inject(faults.NetworkPartition("c1", peers=["c1"], filesystem=False))
