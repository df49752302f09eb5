"""Signal handling and retries, against a stand-in for scontrol."""

import os
import signal

import pytest

from slurmfault.mitigations import requeue


@pytest.fixture
def scontrol(tmp_path, monkeypatch):
    """Install a script as `scontrol` in job 7, and give the file that records its calls."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.delenv("SLURM_ARRAY_JOB_ID", raising=False)
    monkeypatch.chdir(tmp_path)

    def install(script=""):
        (tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> calls\n{script}\n')
        (tmp_path / "scontrol").chmod(0o755)
        return tmp_path / "calls"

    return install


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
