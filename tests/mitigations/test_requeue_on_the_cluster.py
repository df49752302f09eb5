"""Which signals from real Slurm lead to a requeue, and of which job."""

import pytest

from slurmfault import faults

# Runs until it is signalled, unless it finds its checkpoint.
CHECKPOINTING_JOB = """\
#!/usr/bin/env python3
import os, pathlib, time
from slurmfault.mitigations import requeue

task = os.environ.get("SLURM_PROCID", "0")
checkpoint = pathlib.Path(f"checkpoint-{os.environ['SLURM_JOB_ID']}-{task}")

def save():
    checkpoint.touch()
    print(f"task {task} saved", flush=True)

with requeue.on_signal(save) as safe_point:
    print(f"task {task} ready", flush=True)
    while not checkpoint.exists():
        if task == "1" and "crash" in os.listdir():
            raise ValueError("a bug")
        time.sleep(0.01)
        safe_point()
"""
TWO_TASKS = "srun --kill-on-bad-exit=1 python3 job.py"


def submit(cluster, body, *options):
    cluster.write_text("job.py", CHECKPOINTING_JOB)
    cluster.write_text("job.sh", f"#!/bin/sh\n{body}\n")
    return cluster.sbatch("job.sh", "--open-mode=append", *options)


def start(cluster, *options, body="exec python3 job.py"):
    job = submit(cluster, body, *options)
    for task in job.tasks or [job]:
        task.wait_for(output="task 0 ready")
    return job


def start_two_tasks(cluster, *options, directive=""):
    job = start(cluster, "-N2", *options, body=f"{directive}\n{TWO_TASKS}")
    return job.wait_for(output="task 1 ready")


def states(job):
    return [attempt.state for attempt in job.attempts]


@pytest.mark.parametrize("signalled", [0, 1], ids=["first", "last"])
def test_a_task_of_an_array_requeues_only_itself(fault_cluster, signalled):
    array = start(fault_cluster, "--array=0-1")
    task, other = array.tasks[signalled], array.tasks[1 - signalled]

    fault_cluster.run(f"scancel --batch --signal=USR1 {task.id}")

    assert states(task.wait()) == ["REQUEUED", "COMPLETED"]
    assert states(other) == ["RUNNING"]


def test_a_job_that_an_array_task_submitted_requeues_itself(fault_cluster):
    body = "sbatch --wrap 'exec python3 job.py'; echo submitted; sleep 600"
    (parent,) = submit(fault_cluster, body, "--array=3").tasks
    parent.wait_for(output="submitted")
    child = fault_cluster.jobs()[1].wait_for(output="ready")

    fault_cluster.run(f"scancel --batch --signal=USR1 {child.id}")

    assert states(child.wait()) == ["REQUEUED", "COMPLETED"]
    assert states(parent) == ["RUNNING"]


def test_a_part_of_a_heterogeneous_job_requeues_the_whole(fault_cluster):
    body = "#SBATCH -n1\n#SBATCH hetjob\n#SBATCH -n1\n"
    body += '[ -n "$SLURM_RESTART_COUNT" ] && echo restarted && exit\n'
    body += "srun --het-group=1 python3 -c '%s'; sleep 600"
    code = "from slurmfault.mitigations import requeue; requeue.requeue()"

    job = submit(fault_cluster, body % code).wait_for(output="restarted")

    assert "Traceback" not in job.output


def test_a_job_that_slurm_has_requeued_saves_and_reports_no_error(fault_cluster):
    job = start(fault_cluster)

    fault_cluster.run(f"scontrol requeue {job.id}")

    assert states(job.wait()) == ["REQUEUED", "COMPLETED"]
    assert "saved" in job.attempts[0].output
    assert "Traceback" not in job.attempts[0].output


def test_a_cancelled_job_saves_and_stays_cancelled(fault_cluster):
    job = start(fault_cluster)

    fault_cluster.run(f"scancel {job.id}")

    assert states(job.wait()) == ["CANCELLED"]
    assert "saved" in job.output


def test_a_refused_requeue_gives_slurms_words(fault_cluster):
    job = start(fault_cluster, "--no-requeue")

    fault_cluster.run(f"scancel --batch --signal=USR1 {job.id}")

    assert states(job.wait()) == ["FAILED"]
    assert "failed: Requested operation is presently disabled" in job.output


def test_a_requeue_outlasts_a_stopped_controller(fault_cluster):
    job = start(fault_cluster)
    outage = fault_cluster.inject(faults.Outage("slurmctld"))

    fault_cluster.run("kill -USR1 $(pgrep -f 'job[.]py')", on=job.attempts[0].nodes[0])
    job.wait_for(output="Slurm did not answer")
    outage.heal()

    assert states(job.wait()) == ["REQUEUED", "COMPLETED"]


@pytest.mark.parametrize("options", [[], ["--time=60", "--signal=TERM@120", "--array=4"]])
def test_another_tasks_crash_is_saved_but_not_requeued(fault_cluster, options):
    job = start_two_tasks(fault_cluster, *options)

    fault_cluster.write_text("crash", "")

    (task,) = job.wait().tasks or [job]
    assert states(task) == ["FAILED"]
    assert "task 0 saved" in task.output


def test_a_job_that_never_gets_to_work_stops_requeueing(fault_cluster):
    fault_cluster.write_text(
        "stuck.py",
        "import signal\n"
        "from slurmfault.mitigations import requeue\n"
        "with requeue.on_signal(lambda: None, max_stalled=1) as safe_point:\n"
        "    signal.raise_signal(signal.SIGUSR1)\n"
        "    safe_point()\n",
    )

    job = submit(fault_cluster, "exec python3 stuck.py").wait()

    assert states(job) == ["REQUEUED", "FAILED"]
    assert "2 attempts in a row made no progress" in job.output


@pytest.mark.parametrize(
    ("options", "directive"),
    [(["--signal=TERM@120"], ""), ([], "#SBATCH --signal=15@7200")],
    ids=["command line", "script"],
)
def test_sigterm_as_the_warning_of_the_time_limit_requeues(fault_cluster, options, directive):
    job = start_two_tasks(fault_cluster, "--time=180", *options, directive=directive)

    fault_cluster.inject(faults.TimeLimit(time_to_act=30))

    assert states(job.wait()) == ["REQUEUED", "COMPLETED"]


def test_a_job_that_runs_into_its_limit_saves_and_stays_timed_out(fault_cluster):
    job = start(fault_cluster, "--time=180")

    fault_cluster.inject(faults.TimeLimit())

    assert states(job.wait()) == ["TIMEOUT"]
    assert "task 0 saved" in job.output


@pytest.mark.slurmfault_site(grace_time=600, preempt_mode="cancel")
def test_sigterm_in_the_grace_time_of_preemption_requeues(fault_cluster):
    job = start_two_tasks(fault_cluster)

    fault_cluster.inject(faults.Preempt())

    assert states(job.wait())[0] == "REQUEUED"
    assert "task 0 saved" in job.attempts[0].output
    assert "task 1 saved" in job.attempts[0].output


# With a program that saves when it is warned, and then takes until the file `go` exists.
SHELL_FORM = """. /opt/slurmfault/lib/slurmfault/mitigations/requeue.sh
requeue_on_signal --signal=%s --pass-on=USR2 -- "$0" "$@"
[ -z "$SLURM_RESTART_COUNT" ] || exit 0
trap 'echo cleaned up' EXIT
%s python3 -c '
import os, signal, sys, time
def save(*_):
    print("task 0 saved", flush=True)
    while not os.path.exists("go"):
        time.sleep(0.01)
    sys.exit()
signal.signal(signal.SIGUSR2, save)
print("task 0 ready", flush=True)
time.sleep(600)'
echo went on"""


@pytest.mark.parametrize("launcher", ["", "srun"])
def test_the_shell_form_lets_one_task_save_and_requeues_it_alone(fault_cluster, launcher):
    fault_cluster.write_text("go", "")
    other, last = start(fault_cluster, "--array=0-1", body=SHELL_FORM % ("USR1", launcher)).tasks

    fault_cluster.run(f"scancel --batch --signal=USR1 {last.id}")

    assert states(last.wait()) == ["REQUEUED", "COMPLETED"]
    assert "saved\ncleaned up" in last.attempts[0].output
    assert (states(other), "saved" in other.output) == (["RUNNING"], False)


def test_the_shell_form_leaves_a_job_cancelled_while_it_saves(fault_cluster):
    job = start(fault_cluster, body=SHELL_FORM % ("USR1", ""))
    fault_cluster.run(f"scancel --batch --signal=USR1 {job.id}")
    job.wait_for(output="saved")

    fault_cluster.run(f"scancel {job.id} && touch go")

    assert states(job.wait()) == ["CANCELLED"]


def test_the_shell_form_takes_an_early_sigterm_for_an_order_to_stop(fault_cluster):
    job = start(fault_cluster, "--time=60", "--signal=B:TERM@120", body=SHELL_FORM % ("TERM", ""))

    fault_cluster.run(f"scancel --batch --signal=TERM {job.id}")

    assert states(job.wait()) == ["FAILED"]
