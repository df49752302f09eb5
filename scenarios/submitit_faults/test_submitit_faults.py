import pytest

from slurmfault import faults, scenario, when

site = pytest.mark.slurmfault_site
pytestmark = [
    pytest.mark.third_party,
    site(nodes=1, conda=["python=3.11"], pip=["submitit==1.5.4"]),
]

# KillWait is Slurm's default here: submitit's handler runs between SIGTERM and SIGKILL.
signal_without_grace = site(preempt_signal=True, config={"KillWait": 30})
ENDLESS = 10_000  # submitit ignores SIGTERM, so a short job would finish before SIGKILL
FIRST_STEP = when.output("step 1 done")


@pytest.fixture(autouse=True)
def client_file(fault_cluster):
    fault_cluster.upload("client.py")


@scenario.control
@signal_without_grace
def test_an_undisturbed_job_returns_its_result(fault_cluster):
    assert fault_cluster.run("python client.py 1").stdout.endswith("result 1\n")


@scenario.reproduces("preempted")
@signal_without_grace
def test_without_grace_time_a_job_that_will_resume_is_reported_failed(fault_cluster):
    preemption = fault_cluster.inject(faults.Preempt(hold=True), FIRST_STEP)

    client = fault_cluster.run("python client.py 20")

    assert "FailedJobError" in client.stderr
    assert "CalledProcessError: Command '['scontrol', 'requeue'" in client.stderr
    preemption.heal()
    (job,) = fault_cluster.jobs()
    job.wait_for(state="RUNNING", output="starting after step")
    assert "starting after step 0" not in job.attempts[1].output


@scenario.mitigation
@site(preempt_signal=True, grace_time=60)
def test_with_grace_time_it_requeues_itself_and_returns(fault_cluster):
    fault_cluster.inject(faults.Preempt(), FIRST_STEP)

    client = fault_cluster.run("python client.py 20")

    assert client.stdout.endswith("result 20\n")
    first, second = fault_cluster.jobs()[0].attempts[:2]
    assert first.state == "REQUEUED"
    assert "starting after step 0" not in second.output


@scenario.reproduces("preempted")
@site(preempt_mode="cancel")
def test_where_preemption_cancels_the_client_keeps_waiting(fault_cluster):
    preemption = fault_cluster.inject(faults.Preempt(), FIRST_STEP)

    client = fault_cluster.start(f"python client.py {ENDLESS}")
    preemption.wait()

    assert fault_cluster.jobs()[0].wait().state == "PREEMPTED"
    ten_more_polls = faults.CommandDelay("sacct", 0.01, nth=10)
    fault_cluster.inject(ten_more_polls).wait(timeout=60)
    assert client.returncode is None
    assert client.output.splitlines()[-1] == "waiting: PREEMPTED"


@scenario.mitigation
@site(preempt_mode="cancel")
def test_asking_squeue_ends_that_wait(fault_cluster):
    fault_cluster.inject(faults.Preempt(), FIRST_STEP)

    client = fault_cluster.run(f"python client.py {ENDLESS} --ask-squeue")

    assert client.returncode == 1
    assert "left the queue with no result" in client.stderr


@scenario.reproduces
@site(preempt_mode="suspend")
def test_a_suspended_job_is_reported_failed(fault_cluster):
    fault_cluster.inject(faults.Preempt(hold=True), FIRST_STEP)

    client = fault_cluster.run("python client.py 20")

    assert "UncompletedJobError" in client.stderr
    assert "has not produced any output (state: SUSPENDED)" in client.stderr
    assert [job.state for job in fault_cluster.jobs()] == ["SUSPENDED"]


@scenario.mitigation
@site(preempt_mode="suspend")
def test_asking_squeue_outlasts_the_suspension(fault_cluster):
    # Forty polls outlast the 15 s for which submitit looks for a finished job's result.
    fault_cluster.inject(faults.Preempt(), FIRST_STEP, until=when.before("squeue", nth=40))

    client = fault_cluster.run("python client.py 20 --ask-squeue")

    assert client.stdout == "result 20\n"
