"""`slurmfault diagnose` and `slurmfault.diagnose`, as users call them."""

import gzip
import json
import os
import subprocess
import sys

import pytest

import slurmfault

OOM = """\
loading
srun: error: n4: task 0: Out Of Memory
slurmstepd: error: *** STEP 7.0 ON n4 CANCELLED AT 2024-02-01T08:00:00 ***
"""
STALE = "ls: cannot access \u2018cache\u2019: Stale file handle\n"


@pytest.fixture
def diagnose(tmp_path):
    def run(*arguments, stdin="", **environment):
        return subprocess.run(
            [sys.executable, "-m", "slurmfault", "diagnose", *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            env={**os.environ, **environment},
            timeout=60,
        )

    return run


def test_people_get_the_line_the_cause_the_fix_and_a_reproduction(diagnose):
    result = diagnose("-", stdin=OOM)
    assert result.returncode == 0
    for text in ("line 2", "task 0: Out Of Memory", "Cause:", "Raise --mem", "Led to cancelled"):
        assert text in result.stdout
    assert "slurmfault reproduce oom_kill" in result.stdout


def test_json_nests_a_consequence_under_its_cause(diagnose, tmp_path):
    (tmp_path / "job.out").write_text(OOM)
    report = json.loads(diagnose("job.out", "--json").stdout)
    (finding,) = report["findings"]
    assert report["schema"] == 1
    assert [finding[key] for key in ("signature", "file", "line", "excerpt", "count")] == [
        "host-oom",
        "job.out",
        2,
        "srun: error: n4: task 0: Out Of Memory",
        1,
    ]
    assert [each["signature"] for each in finding["consequences"]] == ["cancelled"]


@pytest.mark.parametrize("log", ["", "step 1\nstep 2\n"])
def test_with_no_evidence_it_says_what_to_collect(diagnose, log):
    result = diagnose("-", stdin=log)
    assert result.returncode == 0
    assert "No evidence" in result.stdout
    assert "sacct" in result.stdout


TRACEBACK = """\
Traceback (most recent call last):
  File "fit.py", line 3, in <module>
KeyError: 'loss'
srun: error: n4: task 0: Exited with exit code 1
"""


def test_a_programs_own_error_is_shown_as_such(diagnose):
    output = diagnose("-", stdin=TRACEBACK).stdout
    assert "the program's own:\n  -, line 3\n    KeyError: 'loss'" in output
    assert "Collect" not in output
    report = json.loads(diagnose("-", "--json", stdin=TRACEBACK).stdout)
    assert report["findings"] == []
    assert report["files"][0]["last_error"] == {"line": 3, "excerpt": "KeyError: 'loss'"}


@pytest.mark.parametrize(
    ("log", "line"),
    [
        ("job.sh: line 2: ml: command not found\n" + TRACEBACK, 4),
        ("step\n" * 50000 + "Error in fit(x) : singular matrix\nExecution halted\n", 50001),
        ("OSError: [Errno 116] Stale file handle\n", None),
        (TRACEBACK + OOM, None),
        (TRACEBACK + "step\n" * 200, None),
        ("step\n2025-03-01 12:00:00 - solver - ERROR - no convergence\nclosing\n", 2),
        ("2025-03-01 12:00:00 - solver - ERROR - bad sample\n" + "step\n" * 20, None),
        ("summary: WARNING: 2, ERROR: 0\n", None),
        ("step\nfree(): invalid pointer\n", 2),
        ("Program received signal SIGFPE: Floating-point exception\n#0  0x14 in ???\n", 1),
    ],
    ids=[
        *("after a finding", "in a long log", "named", "explained", "survived"),
        *("logged last", "logged earlier", "counted", "from the C library", "a signal"),
    ],
)
def test_the_last_error_is_given_unless_it_is_explained_or_was_survived(log, line):
    errors = slurmfault.diagnose(text=log).last_errors
    assert [error.line for error in errors.values()] == ([line] if line else [])


def test_a_directory_of_array_logs_gives_a_table_by_task(diagnose, tmp_path):
    for task, log in enumerate([OOM] * 11 + [STALE, "done\n", OOM, TRACEBACK]):
        (tmp_path / f"slurm-70_{task}.err").write_text(log)
        (tmp_path / f"slurm-70_{task}.out").write_text("started\n")
    (tmp_path / "job.sh").write_text("explain 'Disk quota exceeded'\n")
    os.mkfifo(tmp_path / "pipe")
    output = diagnose(".").stdout
    assert output.splitlines()[:5] == [
        "CAUSE                  COUNT  TASKS",
        "host-oom                  12  70_[0-10,13]",
        "stale-file-handle          1  70_[11]",
        "(program's own error)      1  70_[14]",
        "(no evidence)              1  70_[12]",
    ]
    assert output.count("Raise --mem") == 1


def test_an_unreadable_file_is_named_and_the_rest_are_read(diagnose, tmp_path):
    (tmp_path / "empty").mkdir()
    result = diagnose("gone\x1b[2J.out", "empty", "-", stdin=STALE)
    assert result.returncode == 2
    assert "cannot read gone\ufffd[2J.out: No such file or directory" in result.stderr
    assert "cannot read empty: it is a directory with no logs" in result.stderr
    assert "stale-file-handle" in result.stdout


def test_a_log_is_found_in_a_very_deep_folder(diagnose, tmp_path):
    subprocess.run(["mkdir", "-p", "a/" * 1200], cwd=tmp_path, check=True)
    try:
        (tmp_path / ("a/" * 1200) / "job.out").write_text(STALE)
        result = diagnose("a")
    finally:
        subprocess.run(["rm", "-rf", "a"], cwd=tmp_path, check=True)  # shutil recurses
    assert result.returncode == 0
    assert "stale-file-handle" in result.stdout


@pytest.mark.parametrize("option", ["--catalog", "--script"])
def test_an_endless_file_is_refused_with_the_limit(diagnose, option):
    result = diagnose("-", option, "/dev/zero")
    assert result.returncode == 2
    assert "/dev/zero: it is larger than the limit of" in result.stderr


def test_a_catalog_can_come_through_a_pipe(diagnose, tmp_path):
    (tmp_path / "job.out").write_text(OOM)
    catalog = 'schema = 1\n[[signature]]\nid = "host-oom"\nfixes = ["Use bigmem."]\n'
    assert "bigmem" in diagnose("job.out", "--catalog", "/dev/stdin", stdin=catalog).stdout


def test_a_pipe_that_nobody_writes_to_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("slurmfault._base.files._PATIENCE", 0)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(slurmfault.UsageError, match="a pipe that gave nothing"):
        slurmfault.diagnose(text="", catalogs=[tmp_path / "pipe"])


def test_a_truncated_archive_is_read_as_far_as_it_goes(tmp_path):
    archive = tmp_path / "job.out.gz"
    archive.write_bytes(gzip.compress((STALE + str(list(range(9000)))).encode())[:-500])
    diagnosis = slurmfault.diagnose(archive)
    assert [finding.signature for finding in diagnosis.findings] == ["stale-file-handle"]
    assert "damaged" in diagnosis.unreadable[str(archive)]


def test_a_script_adds_its_own_findings_and_is_not_run(diagnose, tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/bash\n#SBATCH --export=A=1\nsrun $(touch ran)\n")
    log = "slurmstepd: error: execve(): python: No such file or directory\n"
    report = json.loads(diagnose("-", "--script", "job.sh", "--json", stdin=log).stdout)
    assert [(each["signature"], each["file"]) for each in report["findings"]] == [
        ("command-not-found", "-"),
        ("export-without-all", "job.sh"),
    ]
    assert not (tmp_path / "ran").exists()


def test_the_environment_can_name_the_sites_catalog(diagnose, tmp_path):
    (tmp_path / "site.toml").write_text(
        'schema = 1\n[[signature]]\nid = "host-oom"\nfixes = ["Use the bigmem partition."]\n'
    )
    assert "bigmem" in diagnose("-", stdin=OOM, SLURMFAULT_CATALOG="site.toml").stdout


def test_an_ascii_terminal_gets_the_report(diagnose):
    assert "?cache?" in diagnose("-", stdin=STALE, PYTHONIOENCODING="ascii").stdout


def test_it_loads_neither_docker_nor_pytest(diagnose):
    imports = diagnose("-", stdin=OOM, PYTHONPROFILEIMPORTTIME="1").stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "hyperscan" in modules
    assert not {"docker", "pytest", "hypothesis"} & modules


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((), {}, "Nothing to diagnose"),
        ((OOM,), {}, "pass a log's content as text="),
        ((["a.out"],), {}, "must be a path"),
        ((), {"text": b"log"}, "text must be a string"),
        (("a.out",), {"catalogs": ["gone.toml"]}, "Cannot read the catalog gone.toml"),
    ],
)
def test_the_function_refuses_bad_arguments(arguments, options, message):
    with pytest.raises(slurmfault.UsageError, match=message):
        slurmfault.diagnose(*arguments, **options)
