"""Commands in the background, and files that come back."""

import hashlib
import os
import signal
import subprocess
import sys
import tracemalloc

import pytest

from slurmfault import DeadlineExceeded, UsageError

pytestmark = pytest.mark.engine


def test_a_started_command_is_followed_until_it_is_killed(fault_cluster):
    client = fault_cluster.start("trap 'echo bye; exit 7' INT; echo a; echo b >&2; sleep 600")

    assert client.wait_for(output="b\n") is client
    with pytest.raises(DeadlineExceeded, match=r"(?s)and runs on.*b"):
        client.wait(timeout=0.01)
    assert (client.returncode, client.output) == (None, "a\nb\n")
    client.kill(signal.SIGINT)
    assert (client.wait().returncode, client.output) == (7, "a\nb\nbye\n")
    client.kill()
    with pytest.raises(DeadlineExceeded, match="did not print 'never' before it ended"):
        client.wait_for(output="never", timeout=600)


def test_a_command_has_ended_although_its_child_keeps_the_output_open(fault_cluster):
    client = fault_cluster.start("sleep 600 & hostname; kill $$", on="c1")

    assert (client.wait().returncode, client.output) == (-signal.SIGTERM, "c1\n")


def test_files_come_back_whole_and_links_lead_nowhere_else(fault_cluster, tmp_path):
    made = fault_cluster.run(
        "mkdir -p -- '-r/deep' && cd -- -r && printf '\\xff\\0' > deep/a && ln deep/a hard && "
        f"ln -s deep/a near && ln -s {tmp_path} far && ln -s ../.. up && mkfifo pipe && cd .. && "
        "ln -s -- -r latest && ln -s /etc etc"
    )
    assert (made.stderr, fault_cluster.read_bytes("-r/near")) == ("", b"\xff\0")

    copy = fault_cluster.download("latest", tmp_path / "new")

    assert copy == tmp_path / "new/latest"
    assert sorted(path.name for path in copy.iterdir()) == ["deep", "hard", "near"]
    assert {(copy / name).read_bytes() for name in ("deep/a", "hard", "near")} == {b"\xff\0"}
    for path, error in [("absent", FileNotFoundError), ("etc", OSError), ("/etc", UsageError)]:
        with pytest.raises(error):
            fault_cluster.download(path, tmp_path)


def test_a_download_keeps_what_was_edited_since_the_upload(fault_cluster, tmp_path):
    (folder := tmp_path / "results").mkdir()
    for name in "mine", "theirs", "both":
        (folder / name).write_text("old\n")
        (folder / name).chmod(0o640)
    fault_cluster.upload(folder)
    fault_cluster.run("cd results; echo job | tee theirs both; umask 077; touch key")
    for name in "mine", "both":
        (folder / name).write_text("edit\n")

    with pytest.raises(UsageError, match=r"both: the cluster's is both\.cluster"):
        fault_cluster.download("results", tmp_path)

    texts = {path.name: path.read_text().strip() for path in folder.iterdir()}
    assert texts == {
        "mine": "edit",
        "theirs": "job",
        "both": "edit",
        "both.cluster": "job",
        "key": "",
    }
    assert [(folder / name).stat().st_mode & 0o777 for name in ("theirs", "key")] == [0o640, 0o600]


def test_a_large_file_passes_in_flat_memory(fault_cluster, tmp_path):
    digest = fault_cluster.run("head -c 200M /dev/zero | tr '\\0' x | tee big | md5sum").stdout

    tracemalloc.start()
    try:
        copy = fault_cluster.download("big", tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()
    assert hashlib.md5(copy.read_bytes()).hexdigest() == digest.split()[0]


SUITE = """
import subprocess

def test_a_job_writes_to_tmp_path(tmp_path):
    subprocess.run(["srun", "touch", tmp_path / "made"], check=True)
    assert (tmp_path / "made").exists()

def test_fails():
    assert False
"""
RUN = ["env", "--default-signal=INT", sys.executable, "-m", "slurmfault", "run"]


def test_run_gives_a_suites_status_and_its_report(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    options = ["--pip=pytest", "--download=out/junit.xml", "--download=absent"]

    done = subprocess.run(
        [*RUN, *options, "--", "pytest", "--junitxml=out/junit.xml"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert (done.returncode, "1 failed, 1 passed" in done.stdout) == (1, True), done.stderr
    assert 'failures="1"' in (tmp_path / "out/junit.xml").read_text()
    assert "No such file or directory: 'absent'" in done.stderr


def test_run_streams_output_and_passes_ctrl_c_on(tmp_path):
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/pyvenv.cfg").touch()
    # The child says that it is up: bash would put off a signal that came while it was starting one.
    script = "trap 'echo tidy > note; exit 9' INT; ls -A; echo up > /tmp/up; tail -f /tmp/up"
    command = [*RUN, "--download=note", "--", "bash", "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as run:
        try:
            assert run.stdout.readline() == b"up\n"

            run.send_signal(signal.SIGINT)

            assert run.wait(timeout=120) == 9
        finally:
            run.kill()
    assert (tmp_path / "note").read_text() == "tidy\n"


def test_status_names_the_owner(fault_cluster, request):
    fault_cluster.run("true", on="slurmctld")  # the test's name has reached it by then

    listed = subprocess.check_output([sys.executable, "-m", "slurmfault", "status"], text=True)

    (line,) = [line for line in listed.splitlines() if fault_cluster._instance.name in line]
    assert f"owned by process {os.getpid()} on" in line
    assert request.node.nodeid in line


def test_a_command_may_have_a_path_without_the_systems_programs(fault_cluster):
    result = fault_cluster.run("sbatch job.sh", env={"PATH": "/opt/R/bin"})

    assert (result.returncode, result.signatures) == (127, ("command-not-found",))
