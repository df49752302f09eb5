"""A command's status does not depend on whether anybody reads its output."""

import os
import subprocess
import sys

import pytest

OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=1.batch.\n"


def diagnose(folder, *logs, **streams):
    (folder / "job.log").write_text(OOM)
    command = [sys.executable, "-m", "slurmfault", "diagnose", "job.log", *logs]
    return subprocess.run(command, cwd=folder, text=True, timeout=120, **streams)


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize(("logs", "status"), [((), 0), (("absent.log",), 2)])
@pytest.mark.parametrize("closed", [["stdout"], ["stderr"], ["stdout", "stderr"]], ids="+".join)
def test_a_closed_pipe_leaves_the_status_as_it_is(tmp_path, closed_pipe, closed, logs, status):
    streams = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)

    done = diagnose(tmp_path, *logs, **streams | dict.fromkeys(closed, closed_pipe))

    assert done.returncode == status
    assert "Traceback" not in (done.stderr or "")
    assert done.stdout is None or "host-oom" in done.stdout


def test_a_report_that_a_full_disk_lost_is_no_success(tmp_path):
    with open("/dev/full", "w") as full:
        done = diagnose(tmp_path, stdout=full, stderr=subprocess.PIPE)

    assert done.returncode == 2
    assert done.stderr == "slurmfault: Cannot write the output: No space left on device.\n"
