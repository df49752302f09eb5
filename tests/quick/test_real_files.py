"""Under fault_fs, no code changes a real file, and no fault goes unfelt in silence."""

import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from slurmfault import UsageError
from slurmfault._plugin.fakefs import faulty_filesystem, landlock


def has_landlock():
    with landlock.ruleset([]) as rules:
        return rules is not None


@pytest.fixture(scope="module")
def users_run(tmp_path_factory):
    if not has_landlock():
        pytest.skip("this kernel has no Landlock")
    project = tmp_path_factory.mktemp("project")
    shutil.copy(Path(__file__).with_name("unseen_code.py"), project / "test_it.py")
    (project / "precious").write_text("kept")
    with contextlib.closing(sqlite3.connect(project / "precious.db")) as database:
        database.execute("create table results (loss)")
    before = (project / "precious.db").read_bytes()
    command = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", "-rA", "--tb=short"]
    env = os.environ | {"COLUMNS": "200"}
    done = subprocess.run(
        command, cwd=project, env=env, capture_output=True, text=True, timeout=300
    )
    return project, before, done.stdout


def test_the_real_files_are_as_they_were(users_run):
    project, before, output = users_run

    assert sorted(os.listdir(project)) == ["later", "precious", "precious.db", "test_it.py"], output
    assert (project / "precious").read_text() == "kept"
    assert (project / "precious.db").read_bytes() == before


def test_a_fault_that_other_code_could_not_feel_fails_the_test(users_run):
    outcomes = re.findall(r"^(\w+) test_it.py::test_unfelt\S+(?: - (.*))?", users_run[2], re.M)

    assert [outcome for outcome, _ in outcomes] == ["FAILED"] * 6, users_run[2]
    assert all(re.search("UsageError|FaultNeverFired", reason) for _, reason in outcomes)


def test_harmless_code_works_as_before(users_run):
    outcomes = re.findall(r"^(\w+) test_it.py::\S*test_works", users_run[2], re.M)

    assert outcomes == ["PASSED"] * 4, users_run[2]


def test_a_program_that_the_kernel_does_not_bind_is_refused(tmp_path):
    with faulty_filesystem(), pytest.raises(UsageError, match="could change real files"):
        subprocess.run(["touch", f"{tmp_path}/made"])

    assert os.listdir(tmp_path) == []
