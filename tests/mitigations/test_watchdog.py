"""The watchdog in real processes, against a stand-in for scontrol, and then on the cluster."""

import json
import os
import signal
import subprocess
import sys

import pytest

from slurmfault import faults, when
from slurmfault._check.gray.hang import HoursPass
from slurmfault.mitigations import watchdog

PROGRAM = """
import ctypes, sys, threading, time
from slurmfault.mitigations import watchdog

def bystander():
    time.sleep(600)

def stuck_in_c():
    lock = ctypes.create_string_buffer(64)
    for _ in range(2):  # with the interpreter's lock held
        ctypes.PyDLL(None).pthread_mutex_lock(lock)

threading.Thread(target=bystander, daemon=True).start()
progress = (lambda: int(sys.argv[1])) if sys.argv[1:] else None
with watchdog.watch(1, progress=progress, max_stalled=1) as beat:
    beat()
    stuck_in_c()
"""
LIBRARY = "/opt/slurmfault/lib/slurmfault/mitigations"


@pytest.fixture
def hang(tmp_path):
    """Gives a function that runs one attempt of job 7, and says what scontrol was asked."""
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho "$*" > calls\n')
    (tmp_path / "scontrol").chmod(0o755)

    def attempt(*args, restarts=0, **env):
        (tmp_path / "calls").write_text("")
        env = {"SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": str(restarts), **env}
        done = subprocess.run(
            [sys.executable, "program.py", *args],
            cwd=tmp_path,
            env={**os.environ, "PATH": f"{tmp_path}:{os.defpath}", **env},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == -signal.SIGKILL, done.stderr
        return (tmp_path / "calls").read_text().strip(), done.stderr

    return attempt


def test_a_main_thread_that_is_stuck_in_c_shows_every_stack(hang):
    asked, printed = hang(SLURM_ARRAY_JOB_ID="7", SLURM_ARRAY_TASK_ID="3", SLURM_PROCID="2")

    assert asked == "requeue Incomplete 7_3"
    assert "watchdog: rank 2 on" in printed
    assert "in stuck_in_c" in printed
    assert "in bystander" in printed


def test_only_attempts_in_a_row_without_progress_count(hang):
    asked = [bool(hang(str(step), restarts=n)[0]) for n, step in enumerate([5, 5, 6, 6, 6])]

    assert asked == [True, True, True, True, False]


def test_it_shares_its_bound_with_requeue(hang, tmp_path):
    record = {"schema": 1, "restarts": 3, "stalled": 1, "best": None}
    (tmp_path / ".requeue-7.json").write_text(json.dumps(record))

    asked, printed = hang(restarts=4)

    assert not asked
    assert "not requeued: 2 attempts in a row made no progress" in printed


def test_in_a_container_it_leaves_the_request_to_the_process_outside(hang, tmp_path):
    (tmp_path / "box").mkdir()

    asked, _ = hang("5", REQUEUE_MAILBOX=f"7:{tmp_path}/box")

    (request,) = (tmp_path / "box").iterdir()
    assert (asked, json.loads(request.read_text())["progress"]) == ("", 5)


def test_it_leaves_no_process_behind_and_takes_any_number_of_beats():
    with watchdog.watch(600) as beat:
        for _ in range(100_000):
            beat()
        (watcher,) = children_that_watch()

    assert watcher not in children_that_watch()


def children_that_watch():
    listing = ["pgrep", "-P", str(os.getpid()), "-f", "watchdog.py"]
    return subprocess.run(listing, capture_output=True, text=True).stdout.split()


@pytest.mark.parametrize("options", [{"timeout": 0}, {"timeout": 5, "max_stalled": -1}])
def test_a_bad_setting_is_refused(options):
    with pytest.raises(ValueError, match="must be"), watchdog.watch(**options):
        pass


def states(job):
    return [attempt.state for attempt in job.wait(timeout=180).attempts]


class TestInAScript:
    @staticmethod
    def submit(cluster, shell, body):
        libraries = f". {LIBRARY}/requeue.sh; . {LIBRARY}/watchdog.sh"
        cluster.write_text("job.sh", f"#!/bin/{shell}\nset -eu\n{libraries}\n{body}\n")
        return cluster.sbatch("job.sh", "--open-mode=append")

    @pytest.mark.parametrize("shell", ["sh", "bash"])
    def test_a_silent_log_leads_to_a_requeue(self, fault_cluster, shell):
        fault_cluster.inject(faults.Hang("python"), when.output("working"))
        body = "requeue_on_silence --seconds=3\npython3 -uc 'print(\"working\")' & wait"

        job = self.submit(fault_cluster, shell, body)

        assert states(job) == ["REQUEUED", "COMPLETED"]
        assert "no-progress" in job.signatures

    def test_the_silence_counts_from_the_call(self, fault_cluster):
        """On a busy node, the script goes on before the watcher has had its first turn."""
        slow_date = 'date() { sleep 1; command date "$@"; }'
        body = f"{slow_date}\nrequeue_on_silence --not-the-log\necho working; sleep 600"
        fault_cluster.inject(HoursPass(), when.output("working"))

        self.submit(fault_cluster, "bash", body).wait_for(output="watchdog: the job has made no")

    def test_a_file_that_changes_shows_life(self, fault_cluster):
        body = """requeue_on_silence --seconds=3 --not-the-log --watch='beat *'
            for n in $(seq 14); do touch "beat $n"; sleep 1; done"""

        assert states(self.submit(fault_cluster, "bash", body)) == ["COMPLETED"]

    def test_a_wrong_option_ends_the_script(self, fault_cluster):
        job = self.submit(fault_cluster, "bash", "requeue_on_silence --seconds=1h; echo on").wait()

        assert (job.exit_code, job.output) == (2, "requeue: --seconds=1h is no whole number.\n")


@pytest.mark.slurmfault_site(nodes=5)
@pytest.mark.parametrize(
    "body",
    [
        f". {LIBRARY}/requeue.sh; false || requeue_elsewhere",
        "exec python3 -c 'from slurmfault.mitigations import requeue as r; "
        "r.requeue_elsewhere(max_stalled=2)'",
    ],
    ids=["shell", "python"],
)
def test_a_job_that_fails_everywhere_tries_three_nodes_that_its_user_allows(script, body):
    job = script(body, "--exclude=c2").wait()

    assert [attempt.nodes for attempt in job.attempts] == [("c1",), ("c3",), ("c4",)]
    assert job.state == "FAILED"
    assert "other nodes did not help" in job.output
