"""The same code under the same fault ends the same way in memory and in the cluster."""

import importlib
import json
from pathlib import Path

import pytest

from slurmfault._plugin.fakefs import faulty_filesystem
from slurmfault.faults import FileError

CASES = Path(__file__).with_name("cases.py")
TIDYING = [
    "mkdir",
    "listdir",
    "rmdir",
    "chmod",
    "utime",
    "truncate",
    "link",
    "symlink",
    "rename",
    "unlink",
]


def fault(errno, op, **settings):
    return FileError(errno, op=op, **{"path": "*.dat*", **settings})


@pytest.fixture
def cases(monkeypatch):
    monkeypatch.syspath_prepend(CASES.parent)
    return importlib.import_module(CASES.stem)


def in_memory(cases, case, faults):
    with faulty_filesystem() as fault_fs:
        Path("model.dat").write_text(cases.OLD)
        injections = [fault_fs.inject(each) for each in faults]
        end = cases.attempt(case)
        for injection in injections:
            injection.heal()
        return end, [injection.hits for injection in injections], cases.files_left()


def in_the_cluster(cluster, cases, case, faults):
    cluster.upload(CASES)
    cluster.write_text("model.dat", cases.OLD)
    injections = [cluster.inject(each) for each in faults]
    end = json.loads(cluster.run(f"python3 cases.py {case}").stdout)
    for injection in injections:
        injection.heal()
    left = json.loads(cluster.run("python3 cases.py").stdout)
    return end, [injection.hits for injection in injections], left


@pytest.mark.parametrize(
    ("case", "faults"),
    [
        ("pickle_three_times", [fault("E2BIG", "open", nth=2)]),
        ("pickle_three_times", [fault("E2BIG", "write", nth=2)]),
        ("pickle_three_times", [fault("E2BIG", "close", nth=2)]),
        ("pickle_three_times", [fault("ESTALE", "open", path="model2.*")]),
        ("write_in_pieces", [fault("ENOSPC", "write", nth=2, times=9)]),
        ("write_in_pieces", [fault("EDQUOT", "close")]),
        ("append_and_sync_twice", [fault("EIO", "fsync", nth=2)]),
        ("write_by_descriptor", [fault("EIO", "write", nth=2)]),
        ("write_by_descriptor", [fault("EIO", "close")]),
        ("read_twice", [fault("EIO", "read", nth=3)]),
        ("check_existence", [fault("EIO", "stat")]),
        ("lock", [fault("ENOLCK", "lock")]),
        ("tidy_up", [fault("EIO", "stat", path="model.dat")]),
        *(("tidy_up", [fault("EIO", op)]) for op in TIDYING),
        ("save_atomically", [fault("EIO", "write", nth=1), fault("ESTALE", "fsync", nth=1)]),
        ("save_atomically", [fault("EIO", ["open", "rename"], nth=2, times=2)]),
        ("save_atomically", [fault("EIO", "fsync", path="/shared/work", nth=1)]),
        ("save_atomically", [fault("EIO", "fsync")]),
        ("save_atomically", [fault("ENOSPC", "write")]),
        ("read_with_retries", [fault("ESTALE", "read", times=2)]),
    ],
    ids=lambda value: value if isinstance(value, str) else f"{value[0].errno}-{value[0].op}",
)
def test_the_error_the_hits_and_the_files_agree(fault_cluster, cases, case, faults):
    quick = in_memory(cases, case, faults)
    real = in_the_cluster(fault_cluster, cases, case, faults)

    # Two things depend on the version of Python, which is not the same on both tiers.
    for end, _, _ in (quick, real):
        if fault_cluster.slurm == "20.11":  # 3.9 blames a with block's last line, not its first
            end.pop("line", None)
        if faults[0].op == "utime":  # only newer ones name the file
            del end["names a file"]
    assert quick == real
