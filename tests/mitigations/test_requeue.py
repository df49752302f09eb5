"""Signal handling and retries, against a stand-in for scontrol."""

import os
import signal
import subprocess
import sys

import pytest

from slurmfault.mitigations import requeue


@pytest.fixture
def scontrol(tmp_path, monkeypatch):
    """Install a script as `scontrol` in job 7, and give the file that records its calls."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    for name in "SLURM_ARRAY_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_SUBMIT_DIR", "SBATCH_SIGNAL":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)

    def install(script=""):
        (tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> calls\n{script}\n')
        (tmp_path / "scontrol").chmod(0o755)
        return tmp_path / "calls"

    return install


@pytest.fixture
def attempt(scontrol, tmp_path, monkeypatch):
    """Give a function that runs one attempt of job 7 until a signal, and says if it requeued."""

    def run(
        number, *, steps=1, restarts=0, script="", command_line="sbatch job", job=(), **options
    ):
        fields = {"JobState": "RUNNING", "Restarts": restarts, "RunTime": "00:00:05"}
        fields |= {"TimeLimit": "1-00:00:00", "PreemptTime": "None", **dict(job)}
        lines = [f"   {name}={value}" for name, value in fields.items()]
        (tmp_path / "show").write_text("\n".join(["JobId=7 JobName=a PreemptTime=1", *lines]))
        (tmp_path / "write").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "requeue").touch()
        (tmp_path / "sacct").write_text(f"#!/bin/sh\necho '{command_line}'\n")
        (tmp_path / "sacct").chmod(0o755)
        calls = scontrol('cat "$1"')
        calls.write_text("")
        monkeypatch.setenv("SLURM_RESTART_COUNT", str(restarts))
        with requeue.on_signal(lambda: None, **options) as safe_point:
            for _ in range(steps):
                safe_point()
            signal.raise_signal(number)
            safe_point()

    def is_requeued(*arguments, **options):
        with pytest.raises(SystemExit):
            run(*arguments, **options)
        return "requeue Incomplete 7" in (tmp_path / "calls").read_text()

    return is_requeued


def test_checkpoints_at_the_safe_point_and_then_requeues(scontrol):
    calls = scontrol()
    events = []
    before = signal.getsignal(signal.SIGTERM)

    def checkpoint():
        signal.raise_signal(signal.SIGTERM)
        events.append("requeued early" if calls.exists() else "saved")

    with requeue.on_signal(checkpoint) as safe_point:
        safe_point()
        signal.raise_signal(signal.SIGUSR1)
        events.append("step finished")
        with pytest.raises(SystemExit) as stopped:
            safe_point()

    assert events == ["step finished", "saved"]
    assert calls.read_text() == "requeue Incomplete 7\n"
    assert stopped.value.code == 128 + signal.SIGUSR1
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_failed_checkpoint_is_not_requeued(scontrol):
    calls = scontrol()

    with requeue.on_signal(lambda: 1 / 0) as safe_point:
        signal.raise_signal(signal.SIGUSR1)
        with pytest.raises(ZeroDivisionError):
            safe_point()

    assert not calls.exists()


def test_outside_a_job_it_only_checkpoints(monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    saved = []

    with requeue.on_signal(lambda: saved.append(1)) as safe_point:
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(SystemExit):
            safe_point()

    assert saved == [1]


@pytest.mark.parametrize(
    ("script", "asked"),
    [
        ("echo 'Socket timed out on send/recv operation' >&2; exit 1", 3),
        ("kill $$", 3),
        ("echo 'Requested operation is presently disabled' >&2; exit 1", 1),
    ],
    ids=["controller away", "scontrol signalled", "refused"],
)
def test_only_a_passing_failure_is_retried(scontrol, script, asked):
    calls = scontrol(script)

    with pytest.raises(RuntimeError, match="`scontrol requeue Incomplete 7` failed: "):
        requeue.requeue(attempts=3, delay=0)

    assert len(calls.read_text().splitlines()) == asked


@pytest.mark.parametrize(
    "words",
    [
        "Unable to contact slurm controller (connect failure)",
        "Slurm backup controller in standby mode",
        "Controller is in standby mode, try a different controller",
        "Unexpected missing socket error",
        "Rate limit exceeded, please retry momentarily",
        "Rate limit exceeded, please retry later",
        "Zero Bytes were transmitted or received",
        "Communication connection failure",
        "Message receive failure",
        "Received zero length message",
        "Unable to process incoming and outgoing file descriptors",
        "Connection forced closed by quiesce timeout",
        "Connection timed out reading",
        "Connection rejected by handler",
        "Protocol authentication error",
        "Job can not be altered now, try again later",
        "Resource temporarily unavailable",
    ],
)
def test_a_controller_that_is_away_is_asked_again(scontrol, words):
    calls = scontrol(f"[ -e asked ] && exit; touch asked; echo '{words} for job 7' >&2; exit 1")

    requeue.requeue(delay=0)

    assert len(calls.read_text().splitlines()) == 2


@pytest.mark.parametrize(("array", "named"), [("7", "7_3"), ("5", "7")], ids=["own", "inherited"])
def test_names_only_this_job_on_this_cluster(scontrol, monkeypatch, array, named):
    calls = scontrol('[ -z "$SLURM_CLUSTERS" ]')
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", array)
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "3")
    monkeypatch.setenv("SLURM_CLUSTERS", "another")

    requeue.requeue()

    assert calls.read_text() == f"requeue Incomplete {named}\n"


LATE = {"RunTime": "23:58:00"}


@pytest.mark.parametrize(
    ("situation", "is_requeued"),
    [
        ({}, False),
        ({"job": {"PreemptTime": "2025-01-01T00:00:00"}}, True),
        ({"job": {"JobState": "COMPLETING", "PreemptTime": "2025-01-01T00:00:00"}}, False),
        ({"job": {"TimeLimit": "UNLIMITED"}, "script": "#SBATCH --signal=TERM"}, False),
        ({"job": LATE}, False),
        ({"job": LATE, "script": "#SBATCH --signal=B:USR1@120"}, False),
        ({"job": LATE, "script": "##SBATCH --signal=TERM\nscancel --signal=TERM 1"}, False),
        ({"job": LATE, "script": "#SBATCH -n2 --signal B:SIGTERM"}, True),
        ({"job": LATE, "script": "#SBATCH --signal=term@30"}, False),
        ({"job": LATE, "command_line": "sbatch --signal=RB:15@90 job"}, True),
        ({"job": LATE, "command_line": "sbatch --signal=10", "script": "#SBATCH --sig=15"}, False),
        ({"script": "#SBATCH --signal=TERM@120"}, False),
        ({"job": LATE, "command_line": ""}, True),
        ({"command_line": ""}, False),
    ],
    ids=str,
)
def test_sigterm_requeues_only_for_preemption_or_a_warning(attempt, situation, is_requeued):
    assert attempt(signal.SIGTERM, **situation) == is_requeued


def test_attempts_that_do_no_work_are_bounded_and_work_resets_the_count(attempt):
    steps = [0, 0, 0, 1, 0, 0, 0, 0]

    requeued = [attempt(signal.SIGUSR1, steps=n, restarts=index) for index, n in enumerate(steps)]

    assert requeued == [True] * 7 + [False]


def test_a_job_that_starts_over_each_time_is_bounded_however_many_tasks_it_has(attempt):
    requeued = [
        {attempt(signal.SIGUSR1, restarts=index, progress=lambda n=step: n) for _task in range(3)}
        for index, step in enumerate([50, 48, 50, 49, 47])
    ]

    assert requeued == [{True}] * 4 + [{False}]


def test_only_measured_progress_or_preemption_allows_endless_requeues(attempt):
    assert not attempt(signal.SIGUSR1, restarts=100)
    assert attempt(signal.SIGUSR1, restarts=100, progress=lambda: 1)
    assert attempt(signal.SIGTERM, restarts=100, steps=0, max_stalled=0, job={"PreemptTime": "1"})


def test_a_record_of_the_first_format_is_honoured(attempt, tmp_path):
    record = '{"schema": 1, "restarts": 3, "stalled": 3, "best": 50.0}'
    (tmp_path / ".requeue-7.json").write_text(record)

    assert not attempt(signal.SIGUSR1, restarts=4, progress=lambda: 50)


def test_a_task_follows_anothers_signal_and_waits_for_its_save(scontrol):
    calls = scontrol()
    events = []

    def max_over_tasks(number):
        events.append(f"exchanged {number}, requeued {calls.exists()}")
        return signal.SIGUSR1

    handlers = requeue.on_signal(lambda: events.append("saved"), max_over_tasks=max_over_tasks)
    with handlers as safe_point, pytest.raises(SystemExit):
        safe_point()

    assert events == ["exchanged 0, requeued False", "saved", "exchanged 0, requeued False"]
    assert calls.exists()


def test_a_loader_that_fails_reaches_the_safe_point_first():
    def loader():
        yield 1
        raise RuntimeError("a worker died")

    events = []

    with pytest.raises(RuntimeError, match="a worker died"):
        events.extend(requeue.iterate(loader(), lambda: events.append("safe point")))

    assert events == [1, "safe point"]


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_without_scontrol_it_saves_and_names_the_way(scontrol, monkeypatch, caplog, number):
    monkeypatch.setenv("PATH", "/nowhere")
    saved = []

    with requeue.on_signal(lambda: saved.append(1)) as safe_point:
        assert "will not be able to requeue itself" in caplog.text
        signal.raise_signal(number)
        with pytest.raises(SystemExit) as stopped:
            safe_point()

    assert (saved, stopped.value.code) == ([1], 128 + number)
    assert "exec python3 requeue.py COMMAND" in caplog.records[-1].getMessage()
    with pytest.raises(RuntimeError, match="no scontrol on PATH"):
        requeue.requeue()


WITHOUT_SLURM = """
import os, sys, time
from slurmfault.mitigations import requeue

os.environ["PATH"] = "/nowhere"
del os.environ["SLURM_JOB_ID"]
with requeue.on_signal(lambda: None, progress=lambda: 5, max_stalled=0) as safe_point:
    print("ready", flush=True)
    while True:
        time.sleep(0.01)
        safe_point()
"""
OUTSIDE = [sys.executable, requeue.__file__]


def test_the_process_outside_passes_the_warning_on_and_keeps_the_bound(scontrol, monkeypatch):
    calls = scontrol()
    for restarts in "0", "1":
        monkeypatch.setenv("SLURM_RESTART_COUNT", restarts)
        command = [*OUTSIDE, sys.executable, "-c", WITHOUT_SLURM]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
            assert job.stdout.readline() == b"ready\n"
            job.send_signal(signal.SIGUSR1)
            errors = job.stderr.read()
        assert job.returncode == 128 + signal.SIGUSR1

    assert calls.read_text().count("requeue Incomplete 7") == 1
    assert b"made no progress" in errors
    assert sorted(os.listdir()) == [".requeue-7.json", "calls", "scontrol"]


@pytest.mark.parametrize(("script", "status"), [("true", 0), ("exit 3", 3), ("kill -USR1 $$", 138)])
def test_a_command_that_did_not_ask_is_not_requeued(scontrol, script, status):
    calls = scontrol()

    assert subprocess.run([*OUTSIDE, "sh", "-c", script]).returncode == status
    assert not calls.exists()


def test_a_job_that_inherits_the_mailbox_does_not_requeue_its_parent(scontrol):
    calls = scontrol()
    code = "from slurmfault.mitigations import requeue; requeue.requeue()"

    subprocess.run([*OUTSIDE, "env", "SLURM_JOB_ID=8", sys.executable, "-c", code], check=True)

    assert calls.read_text() == "requeue Incomplete 8\n"
