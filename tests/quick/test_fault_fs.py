import errno
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from os import fsync
from pathlib import Path

import pytest

from slurmfault import UsageError, faults


def test_a_fault_counts_its_hits_until_healed(fault_fs):
    injection = fault_fs.inject(faults.FileError("ENOSPC", op="write", path="*.txt"))

    Path("spared.json").write_text("1")
    with pytest.raises(OSError, match="No space left"):
        Path("hit.txt").write_bytes(b"1")
    injection.heal()
    Path("hit.txt").write_text("2")

    assert (injection.fired, injection.hits) == (True, 1)
    assert Path("hit.txt").read_text() == "2"


def test_a_function_imported_by_name_meets_the_fault(fault_fs):
    fault_fs.inject(faults.FileError(errno.EIO, op="fsync"))

    with open("model", "w") as file, pytest.raises(OSError, match="Input/output error"):
        fsync(file.fileno())


def test_the_standard_librarys_helpers_work_and_meet_faults(fault_fs):
    with tempfile.NamedTemporaryFile("w+", dir=".", delete=False) as file:
        file.write("größe")
        file.seek(0)
        assert file.read() == "größe"
    shutil.copy(file.name, "copy")
    assert Path("copy").read_text() == "größe"
    assert stat.S_IMODE(os.stat("copy").st_mode) == 0o600

    fault_fs.inject(faults.FileError("EDQUOT", op="close"))
    with pytest.raises(OSError, match="quota"):
        shutil.copy("copy", "another")


def test_tmp_path_is_in_the_fake_too(fault_fs, tmp_path):
    fault_fs.inject(faults.FileError("EIO", op="open"))

    with pytest.raises(OSError, match="Input/output error"):
        (tmp_path / "model").write_text("new")


def test_open_still_refuses_what_it_should(fault_fs):
    Path("there").touch()

    for name, mode, refusal in [
        ("absent", "r", FileNotFoundError),
        ("absent/file", "w", FileNotFoundError),
        ("there", "x", FileExistsError),
        (".", "r", IsADirectoryError),
        ("there", "rw", ValueError),
    ]:
        with pytest.raises(refusal):
            open(name, mode).close()


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [(faults.Preempt(), "only a FileError"), (faults.FileError("EIO", node="c1"), "has no nodes")],
)
def test_what_needs_a_cluster_is_refused(fault_fs, fault, complaint):
    with pytest.raises(UsageError, match=complaint):
        fault_fs.inject(fault)


def test_a_users_run_needs_no_engine_and_has_no_empty_pass(tmp_path):
    (tmp_path / "test_it.py").write_text("""
from slurmfault import faults

def test_unmet(fault_fs):
    fault_fs.inject(faults.FileError("EIO", op="fsync"))

def test_optional(fault_fs):
    fault_fs.inject(faults.FileError("EIO"), required=False)

def test_failing_under_a_fault(fault_fs):
    fault_fs.inject(faults.FileError("EIO"))
    open("model", "w")  # the failing line
""")

    done = subprocess.run(
        [sys.executable, "-m", "pytest"],
        cwd=tmp_path,
        env={**os.environ, "DOCKER_HOST": f"unix://{tmp_path}/absent.sock"},
        capture_output=True,
        text=True,
    )

    assert "2 failed, 1 passed" in done.stdout
    assert "FileError('EIO', op='fsync') failed no call" in done.stdout
    assert '>       open("model", "w")  # the failing line' in done.stdout
