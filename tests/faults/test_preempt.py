import pytest

from slurmfault import faults, when


def test_a_requeued_job_stops_at_its_trigger_and_keeps_each_attempts_output(fault_cluster, submit):
    injection = fault_cluster.inject(faults.Preempt(), when.output("step 3"))

    job = submit().wait(timeout=60)

    first, second = job.attempts
    assert (first.state, second.state, job.state) == ("PREEMPTED", "COMPLETED", "COMPLETED")
    assert "step 3" in first.output
    assert "DUE TO PREEMPTION" in first.output
    assert "step 5" not in first.output
    assert ("preempted" in first.signatures, second.signatures) == (True, ())
    assert job.output == second.output, "a requeue truncates the log"
    assert (injection.fired, injection.hits) == (True, 1)
    assert fault_cluster.jobs() == [job]
    assert fault_cluster.run("squeue --noheader").stdout == ""


def test_holding_the_node_keeps_the_job_waiting_until_healed(fault_cluster, submit):
    injection = fault_cluster.inject(faults.Preempt(hold=True), when.output("step 3"))
    job = submit("--nodelist=c1")
    injection.wait()
    assert fault_cluster.run("srun --immediate=1 --nodelist=c1 true").returncode != 0
    job.wait_for(state="PENDING")

    injection.heal()

    assert [a.state for a in job.wait(timeout=60).attempts] == ["PREEMPTED", "COMPLETED"]


def test_a_job_that_a_tool_submitted_is_followed_too(fault_cluster):
    fault_cluster.inject(faults.Preempt(), when.after("sbatch"))

    fault_cluster.run("sbatch --no-requeue --wrap 'sleep 600'")

    (job,) = fault_cluster.jobs()
    assert job.wait(timeout=60).state == "PREEMPTED"


@pytest.mark.slurmfault_site(preempt_mode="cancel")
def test_cancel_mode_ends_the_job_for_good(fault_cluster, submit):
    fault_cluster.inject(faults.Preempt(), when.output("step 3"))

    job = submit("--requeue").wait(timeout=60)

    assert (job.state, [a.state for a in job.attempts]) == ("PREEMPTED", ["PREEMPTED"])


@pytest.mark.slurmfault_site(preempt_mode="suspend")
@pytest.mark.parametrize("hold", [True, False])
def test_suspend_mode_freezes_the_job_and_resumes_it(fault_cluster, submit, hold):
    injection = fault_cluster.inject(faults.Preempt(hold=hold), when.output("step 3"))
    job = submit()
    injection.wait()
    if hold:
        assert job.state == "SUSPENDED"
        assert "step 4" not in job.output
        injection.heal()

    assert [attempt.state for attempt in job.wait(timeout=60).attempts] == ["COMPLETED"]


@pytest.mark.slurmfault_site(grace_time=3)
def test_grace_time_without_the_user_signal_starts_with_sigterm(fault_cluster, submit):
    fault_cluster.inject(faults.Preempt(), when.output("step 3"))

    job = submit("--signal=USR1@90", "--no-requeue", habits="linger trap", launcher="srun")

    assert job.wait(timeout=60).state == "PREEMPTED"
    assert job.output.index("SIGTERM") < job.output.index("DUE TO PREEMPTION")
    assert "SIGUSR1" not in job.output


@pytest.mark.slurmfault_site(grace_time=30, preempt_signal=True)
def test_a_job_that_requeues_itself_in_its_grace_time_was_still_preempted(fault_cluster, submit):
    fault_cluster.inject(faults.Preempt(), when.output("step 3"))

    job = submit("--signal=B:USR1@90", habits="linger requeue").wait(timeout=60)

    # These releases forget that the grace time is over, and take the next exit for part of it.
    mistaken = ["PREEMPTED"] if fault_cluster.slurm in ("24.11", "25.11") else []
    assert [attempt.state for attempt in job.attempts] == ["REQUEUED", *mistaken, "COMPLETED"]
    first = job.attempts[0]
    assert "SIGUSR1" in first.output
    assert "PREEMPTION" not in first.output
    assert "preempted" in first.signatures
