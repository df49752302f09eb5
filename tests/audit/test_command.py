"""`slurmfault audit` as a user runs it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from slurmfault import Audit, UsageError
from slurmfault._cli import main

CLIENTS = Path(__file__).parents[1] / "generated/programs"
# Its job is over at once, and it takes any number for the job's id.
CLIENT = """
id=$(sbatch --job-name='<b>job' --wrap 'echo 49 > out.txt' | grep -o '[0-9]*' | head -1)
while [ -n "$(squeue -h -j "$id")" ]; do sleep 0.3; done
"""


def audit(folder, *words):
    command = [sys.executable, "-m", "slurmfault", "audit", "--jobs=1", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.engine
def test_a_finding_is_reported_in_every_form_and_its_test_fails(tmp_path):
    (tmp_path / "client.sh").write_text(CLIENT)
    (tmp_path / "out.txt").write_text("49\n")  # an old result must not pass for a new one
    options = ["--result=out.txt", "--faults=banner,accounting-outage", "--json"]

    done = audit(tmp_path, *options, "--html=page.html", "--tests=found", "--", "bash", "client.sh")

    assert done.returncode == 1, done.stderr
    report = json.loads(done.stdout)
    banner, outage = report["trials"]
    assert (report["schema"], banner["fault"], banner["verdict"]) == (1, "banner", "false-success")
    assert "out.txt is missing" in banner["reason"]
    assert banner["calls"][1]["command"] == ["squeue", "-h", "-j", "4711"]
    assert "Submitted batch job" in banner["calls"][0]["answer"]
    assert (outage["verdict"], outage["test_file"]) == ("not-tested", None)
    page = (tmp_path / "page.html").read_text()
    assert "squeue -h -j 4711" in page
    assert ("<b>job" in page, "&lt;b&gt;job" in page) == (False, True)

    test = [sys.executable, "-m", "pytest", banner["test_file"]]
    failed = subprocess.run(test, cwd=tmp_path, capture_output=True, text=True)

    assert "AssertionError: It exited with 0, but out.txt is missing" in failed.stdout


@pytest.mark.heavy
def test_a_client_without_findings_passes(tmp_path):
    shutil.copytree(CLIENTS, tmp_path, dirs_exist_ok=True)

    done = audit(tmp_path, "--faults=banner", "--", "python3", "client.py", "Careful")

    assert done.returncode == 0, done.stderr
    assert "banner             correct" in done.stdout
    assert "Without --result" in done.stdout


@pytest.mark.engine
def test_a_client_that_fails_by_itself_is_refused(tmp_path):
    done = audit(tmp_path, "--", "absent")

    assert done.returncode == 2
    assert "--pip and --conda install one" in done.stderr
    assert "absent: not found" in done.stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--faults=baner", "banner"),
        ("--jobs=0", "--jobs"),
        ("--patience=-1", "patience"),
        ("--env=NAME", "NAME=VALUE"),
        ("--tests=/dev/null/tests", "--tests needs a folder"),
    ],
)
def test_a_bad_option_is_refused_before_any_run(option, message, capsys, monkeypatch):
    monkeypatch.chdir(CLIENTS)

    assert main(["audit", option, "--", "true"]) == 2
    assert message in capsys.readouterr().err


def test_a_trial_needs_the_with_block():
    with pytest.raises(UsageError, match="inside its `with` block"):
        Audit(["true"], folder=CLIENTS).trial("banner")
