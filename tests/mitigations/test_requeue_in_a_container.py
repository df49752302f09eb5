"""A program under Apptainer, where there is no scontrol, is requeued from outside."""

import pytest

from slurmfault import faults
from slurmfault.mitigations import requeue

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(conda=["apptainer"], grace_time=600, preempt_mode="cancel"),
]

# The image has its own Python, and borrows only the host's libraries.
BUILD = """
set -e
mkdir -p /tmp/box/{usr/bin,usr/lib,lib,lib64,etc,tmp,proc,sys,dev,shared/work}
cp -L /usr/bin/python3 /tmp/box/usr/bin/
mkdir /tmp/box/bin && cp -L /bin/sh /tmp/box/bin/
apptainer build box.sif /tmp/box
"""
PROGRAM = """\
import pathlib, shutil, time
import requeue

assert not shutil.which("scontrol")
checkpoint = pathlib.Path("checkpoint")
with requeue.on_signal(lambda: checkpoint.write_text("saved")) as safe_point:
    print("ready", flush=True)
    while not checkpoint.exists():
        time.sleep(0.01)
        safe_point()
"""


def container(options=""):
    binds = "--bind /usr/lib,/lib,/lib64,/shared/work --pwd /shared/work"
    return f"apptainer --silent exec {options} {binds} box.sif /usr/bin/python3 job.py"


@pytest.fixture
def start(fault_cluster):
    built = fault_cluster.run(BUILD)
    assert built.returncode == 0, built.stderr
    fault_cluster.upload(requeue.__file__)
    fault_cluster.write_text("job.py", PROGRAM)

    def start(command, *options):
        fault_cluster.write_text("job.sh", f"#!/bin/sh\nexec {command}\n")
        job = fault_cluster.sbatch("job.sh", "--requeue", "--open-mode=append", *options)
        return job.wait_for(output="ready")

    return start


def states(job):
    return [attempt.state for attempt in job.wait().attempts]


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        (container(), "B:USR1@120"),
        (container("--cleanenv"), "B:TERM@120"),
        (f"srun {container()}", "USR1@120"),
        (f"srun {container()}", "B:TERM@120"),
    ],
    ids=["batch", "clean environment", "srun", "srun and SIGTERM"],
)
def test_the_warning_of_the_time_limit_requeues(fault_cluster, start, command, warning):
    job = start(f"python3 requeue.py {command}", "--time=180", f"--signal={warning}")

    fault_cluster.inject(faults.TimeLimit(time_to_act=30))

    assert states(job) == ["REQUEUED", "COMPLETED"], job.output
    assert "Traceback" not in job.output


def test_preemption_requeues(fault_cluster, start):
    job = start(f"python3 requeue.py srun {container()}")

    fault_cluster.inject(faults.Preempt())

    assert states(job)[0] == "REQUEUED", job.output
    assert fault_cluster.read_text("checkpoint") == "saved"


def test_a_cancelled_job_stays_cancelled(fault_cluster, start):
    job = start(f"python3 requeue.py {container()}")

    fault_cluster.run(f"scancel {job.id}")

    assert states(job) == ["CANCELLED"]
    assert fault_cluster.read_text("checkpoint") == "saved"


def test_on_its_own_it_saves_and_says_what_to_change(fault_cluster, start):
    job = start(container())

    fault_cluster.run(f"scancel --batch --signal=USR1 {job.id}")

    assert states(job) == ["FAILED"]
    assert fault_cluster.read_text("checkpoint") == "saved"
    assert "exec python3 requeue.py COMMAND" in job.output
    assert "Traceback" not in job.output
