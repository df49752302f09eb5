import pytest

from slurmfault import DeadlineExceeded, SubmissionRefused, UsageError
from slurmfault._base.settings import slowdown
from slurmfault._check.trial_deadline import TrialDeadline
from slurmfault._slurm.shell import Shell
from slurmfault._trials.trace import Spent

AWKWARD = "a b'c\"d $(x) `y` \\ ; ünï 名前\nsecond line"


def submit(cluster, text, *options, **keywords):
    cluster.write_text("job.sh", f"#!/bin/bash\n{text}\n")
    return cluster.sbatch("job.sh", *options, **keywords)


def test_a_job_gives_its_state_status_and_both_streams(fault_cluster):
    job = submit(fault_cluster, "echo out; echo err >&2; exit 3", "--error=e.txt", "-J", "mine")

    assert job.wait(timeout=60) is job
    assert (job.name, job.state, job.exit_code, job.tasks) == ("mine", "FAILED", 3, ())
    assert job.output == job.attempts[0].output == "out\nerr\n"
    assert fault_cluster.read_text(f"slurm-{job.id}.out") == "out\n"


def test_an_array_is_one_job_with_tasks(fault_cluster):
    array = submit(
        fault_cluster, "echo $SLURM_ARRAY_TASK_ID; ((SLURM_ARRAY_TASK_ID != 2))", "-a1-3%2"
    )

    array.wait(timeout=60)

    assert fault_cluster.jobs() == [array]
    assert [task.id for task in array.tasks] == [f"{array.id}_{index}" for index in (1, 2, 3)]
    assert [task.state for task in array.tasks] == ["COMPLETED", "FAILED", "COMPLETED"]
    assert (array.state, array.exit_code, array.output) == ("FAILED", 1, "1\n2\n3\n")


@pytest.mark.parametrize("options", [[], ["--array=0-4"]])
def test_a_job_cancelled_while_it_waits_has_no_attempt(fault_cluster, options):
    job = submit(fault_cluster, "true", "--hold", *options)
    assert (job.state, job.reason, job.exit_code) == ("PENDING", "JobHeldUser", None)

    fault_cluster.run(f"scancel {job.id}")

    assert (job.wait(timeout=60).state, job.attempts, job.output) == ("CANCELLED", (), "")


def test_a_wait_that_runs_out_shows_the_state_and_the_output(fault_cluster):
    job = submit(fault_cluster, "echo so far; sleep 600").wait_for(output="so far")

    with pytest.raises(DeadlineExceeded, match=r"(?s)It is RUNNING.*so far"):
        job.wait(timeout=0.1)
    assert [attempt.state for attempt in job.attempts] == ["RUNNING"]


def test_waiting_for_output_stops_when_the_job_has_ended(fault_cluster):
    with pytest.raises(DeadlineExceeded, match="did not print 'never' before it ended"):
        submit(fault_cluster, "true").wait_for(output="never", timeout=600)


def test_a_deleted_log_is_still_readable(fault_cluster):
    job = submit(fault_cluster, "echo kept").wait(timeout=60)

    fault_cluster.run("rm slurm-*.out")

    assert job.output == "kept\n"


def test_a_refusal_has_slurms_words(fault_cluster):
    with pytest.raises(SubmissionRefused, match="Invalid partition name specified"):
        submit(fault_cluster, "true", "--partition=nope")


def test_awkward_text_arrives_intact(fault_cluster, tmp_path):
    name = AWKWARD.replace("\\", "")
    (tmp_path / name).write_text('#!/bin/bash\nprintf "%s|" "$1" "$VALUE" "$SLURM_JOB_NAME"\n')
    fault_cluster.upload(tmp_path / name)
    fault_cluster.write_text(f"{AWKWARD}/-file", AWKWARD)

    job = fault_cluster.sbatch(
        name, f"--job-name={AWKWARD} JobState=X", args=[AWKWARD], env={"VALUE": AWKWARD}
    ).wait(timeout=60)

    assert job.output == f"{AWKWARD}|{AWKWARD}|{AWKWARD} JobState=X|"
    assert (job.name, job.state) == (f"{AWKWARD} JobState=X", "COMPLETED")
    assert fault_cluster.read_text(f"{AWKWARD}/-file") == AWKWARD


def test_commands_run_as_a_user_with_local_tmp_and_python_from_a_module(fault_cluster):
    assert fault_cluster.run("id -un; touch /tmp/mine", on="c1").stdout == "user\n"
    assert fault_cluster.run("ls /tmp", on="c2").stdout == ""
    assert fault_cluster.run("python -V").returncode == 127
    assert fault_cluster.run("python3 -V && module load python && python -V").returncode == 0


def test_a_command_is_killed_at_its_deadline(fault_cluster):
    with pytest.raises(DeadlineExceeded, match=r"(?s)did not end.*begun"):
        fault_cluster.run("echo begun; sleep 600", timeout=2)


@pytest.mark.parametrize(("lost", "seconds", "status"), [(600, 3, 0), (0, 6, None)])
def test_a_command_follows_a_deadline_that_is_put_off(fault_cluster, lost, seconds, status):
    spent, login = [], fault_cluster._instance.session.hosts["login"]
    shell = Shell(command=f"sleep {seconds * slowdown()}", env={}, user="user")
    deadline = TrialDeadline(2, 1, spent)
    spent.append(Spent(0, 1, 0, 0, 0, lost))

    assert shell.run(login, deadline).returncode == status


def test_bad_input_is_refused_by_name(fault_cluster):
    with pytest.raises(FileNotFoundError, match=r"absent\.txt"):
        fault_cluster.read_text("absent.txt")
    for call, words in [
        (lambda: fault_cluster.upload("absent.txt"), "absent.txt: No such file"),
        (lambda: fault_cluster.run("true", on="c3"), "Unknown host 'c3'"),
        (lambda: fault_cluster.write_text("../../etc/x", ""), "not on the shared filesystem"),
        (lambda: fault_cluster.run("true", env={"BIG": "x" * 200_000}), "too large for execve"),
        (lambda: fault_cluster.inject("Preempt"), r"such as faults\.Preempt\(\)"),
    ]:
        with pytest.raises(UsageError, match=words):
            call()


@pytest.mark.slurmfault_site(
    nodes=3,
    gpus=2,
    gpu_types=["a100", "v100"],
    features=["avx2"],
    partitions=["short", "gpu"],
    accounts=["lab-7", "other"],
    qos=["high", "normal"],
    config={"maxarraysize": 5},
)
def test_a_site_is_what_it_says(fault_cluster):
    job = submit(
        fault_cluster,
        "echo $SLURM_JOB_{PARTITION,ACCOUNT,QOS} $CUDA_VISIBLE_DEVICES",
        *("--nodelist=c3", "--gres=gpu:v100:2", "--constraint=avx2", "--cpus-per-task=40"),
    )

    assert job.wait(timeout=60).output == "short lab-7 high 2,3\n"
    assert submit(fault_cluster, "true", "-A", "other", "-p", "gpu", "-q", "normal").id
    with pytest.raises(SubmissionRefused, match="Invalid job array"):
        submit(fault_cluster, "true", "--array=0-9")


def test_an_array_whose_waiting_tasks_were_cancelled_is_not_completed(fault_cluster):
    array = submit(fault_cluster, "true", "--array=0-3", "--hold")

    fault_cluster.run(f"scancel {array.id}_[2-3]; scontrol release {array.id}")

    assert [task.state for task in array.wait().tasks] == ["COMPLETED"] * 2 + ["CANCELLED"] * 2
    assert array.state == "CANCELLED"


def test_tasks_that_share_a_log_each_keep_their_own_output(fault_cluster):
    array = submit(
        fault_cluster,
        'touch /tmp/up.$$; until [ "$(ls /tmp/up.* | wc -l)" = 3 ]; do sleep 0.05; done\n'
        "echo out $SLURM_ARRAY_TASK_ID; echo err $SLURM_ARRAY_TASK_ID >> /dev/stderr",
        *("--array=0-2", "--output=all.log", "--open-mode=append", "--nodelist=c1"),
    ).wait()

    own = [f"out {index}\nerr {index}\n" for index in range(3)]
    assert [task.output for task in array.tasks] == [a.output for a in array.attempts] == own
    assert len(array.output.splitlines()) == 6
