import errno
import os
import shutil
import subprocess
import sys
import threading

import pytest

from slurmfault.mitigations import run_once

SCRIPT = [sys.executable, run_once.__file__]


@pytest.fixture
def owner(tmp_path):
    """A process that is in the middle of the step, until its standard input is closed."""
    command = [*SCRIPT, tmp_path / "once", "sh", "-c", "echo started; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        yield process


def test_one_of_many_processes_runs_the_command(tmp_path):
    command = [*SCRIPT, "once", "sh", "-c", "echo ran >> runs"]

    tasks = [subprocess.Popen(command, cwd=tmp_path) for _ in range(6)]

    assert [task.wait(timeout=60) for task in tasks] == [0] * 6
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_another_takes_over_when_the_owner_is_killed(tmp_path, owner):
    ran = []
    owner.kill()

    assert run_once.run(tmp_path / "once", lambda: ran.append("here"), timeout=60)
    assert ran == ["here"]


def test_a_waiter_does_not_repeat_the_owners_work(tmp_path, owner):
    owner.stdin.close()

    assert not run_once.run(tmp_path / "once", pytest.fail, timeout=60)


def test_waiting_for_a_live_owner_has_a_deadline(tmp_path, owner):
    with pytest.raises(TimeoutError, match="still holds"):
        run_once.run(tmp_path / "once", pytest.fail, timeout=0)


@pytest.mark.parametrize(("script", "status"), [("exit 3", 3), ("kill -9 $$", 137)])
def test_a_failed_command_gives_its_status_and_is_not_recorded(tmp_path, script, status):
    failed = subprocess.run([*SCRIPT, tmp_path / "once", "sh", "-c", script])

    assert failed.returncode == status
    assert run_once.run(tmp_path / "once", lambda: None)


def test_a_users_file_is_not_taken_for_a_marker(tmp_path):
    (tmp_path / "results").write_text("precious")

    with pytest.raises(FileExistsError, match="holds other data"):
        run_once.run(tmp_path / "results", pytest.fail)

    assert (tmp_path / "results").read_text() == "precious"


def test_a_filesystem_without_locks_is_refused_with_a_remedy(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(run_once.fcntl, "lockf", unsupported)

    with pytest.raises(OSError, match="sbatch --dependency"):
        run_once.run(tmp_path / "once", pytest.fail)


def test_a_marker_of_the_first_format_is_honoured(tmp_path):
    (tmp_path / "once").write_bytes(b"run_once 1: done\n")

    assert not run_once.run(tmp_path / "once", pytest.fail)


@pytest.mark.parametrize(
    "clear", ["rm -r data", "rm -r data; mkdir data", "rm data/once", "mv data old; mkdir data"]
)
@pytest.mark.parametrize("is_killed", [False, True], ids=["succeeds", "is killed"])
def test_a_latecomer_waits_for_a_step_that_has_cleared_its_folder(tmp_path, clear, is_killed):
    (tmp_path / "data").mkdir()
    pipes = {"cwd": tmp_path, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    first = [*SCRIPT, "data/once", "sh", "-c", f"{clear}; echo cleared; exec cat"]
    with subprocess.Popen(first, **pipes) as owner:
        assert owner.stdout.readline() == "cleared\n"
        second = [*SCRIPT, "data/once", "echo", "ran again"]
        with subprocess.Popen(second, stderr=subprocess.PIPE, **pipes) as late:
            try:
                assert "waiting for data/once" in late.stderr.readline()
                if is_killed:
                    owner.kill()
            finally:
                owner.stdin.close()

            assert late.stdout.read() == ("ran again\n" if is_killed else "")

    assert late.returncode == 0
    assert not run_once.run(tmp_path / "data/once", pytest.fail)
    assert set(os.listdir(tmp_path)) <= {"data", "old"}


def test_a_step_that_clears_a_higher_folder_and_moves_away_is_recorded(tmp_path, monkeypatch):
    (tmp_path / "data/state").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)

    assert run_once.run("data/state/once", lambda: (shutil.rmtree("data"), os.chdir("/")))
    assert not run_once.run(tmp_path / "data/state/once", pytest.fail)


def test_removing_the_marker_repeats_the_step_also_after_a_killed_owner(tmp_path, owner):
    owner.kill()
    owner.wait()
    (tmp_path / "once").unlink()

    assert [run_once.run(tmp_path / "once", list) for _ in range(2)] == [True, False]
    (tmp_path / "once").unlink()
    assert run_once.run(tmp_path / "once", list)


def test_a_second_thread_waits(tmp_path):
    errors = []

    def second():
        try:
            run_once.run(tmp_path / "once", list, timeout=0)
        except TimeoutError as error:
            errors.append(error)

    thread = threading.Thread(target=second)
    run_once.run(tmp_path / "once", lambda: (thread.start(), thread.join()))

    assert len(errors) == 1
