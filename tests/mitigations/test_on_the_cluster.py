"""What only real Slurm and a filesystem shared between nodes can show."""

import textwrap

from slurmfault import faults
from slurmfault.mitigations import run_once

# Runs until it is signalled, unless it finds its checkpoint.
CHECKPOINTING_JOB = """\
#!/usr/bin/env python3
#SBATCH --open-mode=append
import os, pathlib, time
from slurmfault.mitigations import requeue

checkpoint = pathlib.Path("checkpoint-" + os.environ["SLURM_JOB_ID"])

def save():
    checkpoint.touch()
    print("saved", flush=True)

with requeue.on_signal(save) as safe_point:
    print("ready", flush=True)
    while not checkpoint.exists():
        time.sleep(0.01)
        safe_point()
"""


def start_checkpointing(cluster, *options):
    cluster.write_text("job.py", CHECKPOINTING_JOB)
    job = cluster.sbatch("job.py", *options)
    for task in job.tasks or [job]:
        task.wait_for(output="ready")
    return job


def states(job):
    return [attempt.state for attempt in job.attempts]


def test_the_last_task_of_an_array_requeues_only_itself(fault_cluster):
    other, last = start_checkpointing(fault_cluster, "--array=0-1").tasks

    fault_cluster.run(f"scancel --batch --signal=USR1 {last.id}")

    assert states(last.wait()) == ["REQUEUED", "COMPLETED"]
    assert states(other) == ["RUNNING"]


def test_a_job_that_slurm_has_requeued_saves_and_reports_no_error(fault_cluster):
    job = start_checkpointing(fault_cluster)

    fault_cluster.run(f"scontrol requeue {job.id}")

    assert states(job.wait()) == ["REQUEUED", "COMPLETED"]
    assert "saved" in job.attempts[0].output
    assert "Traceback" not in job.attempts[0].output


def test_a_cancelled_job_saves_and_stays_cancelled(fault_cluster):
    job = start_checkpointing(fault_cluster)

    fault_cluster.run(f"scancel {job.id}")

    assert states(job.wait()) == ["CANCELLED"]
    assert "saved" in job.output


def test_a_refused_requeue_gives_slurms_words(fault_cluster):
    job = start_checkpointing(fault_cluster, "--no-requeue")

    fault_cluster.run(f"scancel --batch --signal=USR1 {job.id}")

    assert states(job.wait()) == ["FAILED"]
    assert "failed: Requested operation is presently disabled" in job.output


def test_a_task_on_another_node_takes_over_from_a_killed_owner(fault_cluster):
    fault_cluster.upload(run_once.__file__)
    fault_cluster.write_text("once.sh", '#!/bin/sh\nexec python3 run_once.py once sh -c "$1"\n')
    owner = fault_cluster.sbatch("once.sh", "-wc1", args=["echo started; exec sleep 600"])
    owner.wait_for(output="started")
    waiters = fault_cluster.sbatch("once.sh", "-wc2", "--array=0-2", args=["echo took over"])
    for task in waiters.tasks:
        task.wait_for(output="waiting for once")

    fault_cluster.run(f"scancel --full --signal=KILL {owner.id}")

    assert waiters.wait().state == "COMPLETED"
    assert waiters.output.count("took over") == 1
    assert fault_cluster.run("python3 run_once.py once false", on="c1").returncode == 0


def test_run_once_says_what_to_do_without_locks(fault_cluster):
    fault_cluster.upload(run_once.__file__)
    fault_cluster.inject(faults.NoLocks())

    result = fault_cluster.run("python3 run_once.py once true")

    assert result.returncode == 1
    assert "No locks available. Put the marker on a filesystem with locks" in result.stderr


def run_python(cluster, code):
    cluster.write_text("program.py", textwrap.dedent(code))
    result = cluster.run("python3 program.py")
    assert result.returncode == 0, result.stderr
    return result


def test_wait_for_sees_through_a_cached_absence(fault_cluster):
    run_python(
        fault_cluster,
        """
        import os, subprocess
        from slurmfault.mitigations import stale_read

        assert not os.path.exists("results")
        subprocess.run(["srun", "sh", "-c", "mkdir results; touch results/done"], check=True)
        stale_read.wait_for("results/done", timeout=0)
        """,
    )


def test_read_starts_over_when_another_node_replaces_the_file(fault_cluster):
    result = run_python(
        fault_cluster,
        """
        import subprocess
        from slurmfault.mitigations import stale_read

        def write(letter):
            script = f"yes {letter} | head -c 4000000 > new; mv new data"
            subprocess.run(["srun", "sh", "-c", script], check=True)

        def load(file):
            start = file.read(2)
            if start == b"a\\n":
                write("b")
            return start + file.read()

        write("a")
        assert stale_read.read("data", load) == b"b\\n" * 2000000
        """,
    )

    assert "Stale file handle" in result.stderr
