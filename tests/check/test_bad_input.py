"""Odd input is refused with its cause, or accepted, but never ends in a traceback."""

import os

import pytest

from slurmfault import Check, HostError, UsageError, diagnose
from slurmfault._base import files
from slurmfault._cli import main
from slurmfault._hosts import engine
from slurmfault._script import sbatch

ODD = [
    "",
    "[z-a]",
    "a{99999999999}",
    "(" * 5000,
    "x" * 300,
    "9" * 5000,
    "-1",
    "1e300",
    "nan",
    "\udcff",
]
OPTIONS = {
    "check": "result ignore tolerance progress verify env apt data map stand-in exclude folder "
    "faults timeout jobs budget seed fix html slurm site",
    "audit": "result ignore faults env exclude tolerance timeout patience jobs html tests",
}
SIZES = "nodes ntasks ntasks-per-node cpus-per-task mem mem-per-cpu gpus gres array time signal"
TOO_LARGE = {
    "more than 5,000 commands": "run --in data/a.txt\n" * 40_000,
    "more than 50,000 words": "echo" + " a" * 60_000,
    "more than 50 levels deep": "echo " + "$(" * 20_000 + "x" + ")" * 20_000,
}


@pytest.fixture
def status_of(tmp_path, monkeypatch, capsys):
    """Runs a command up to its first use of the engine, which gives status 3."""

    def no_engine():
        raise HostError("This test has no engine.")

    def run(*words):
        try:
            status = main(words)
        except SystemExit as refusal:
            status = refusal.code
        assert "Traceback" not in (errors := capsys.readouterr().err), errors[-2000:]
        return status

    monkeypatch.setattr(engine, "connect", no_engine)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.sh").write_text("#!/bin/sh\ntrue\n")
    return run


@pytest.mark.parametrize(
    ("command", "option"), [(c, name) for c, names in OPTIONS.items() for name in names.split()]
)
def test_no_value_of_an_option_gives_a_traceback(status_of, command, option):
    values = [form % odd for odd in ODD for form in ("%s", "/x=%s", "/%s")]
    if option == "tests":
        values = ODD  # it makes the folder

    statuses = {status_of(command, f"--{option}={value}", "job.sh") for value in values}

    assert statuses <= {2, 3}


@pytest.mark.parametrize("form", ["#SBATCH --%s", "srun --%s run"])
@pytest.mark.parametrize("option", SIZES.split())
def test_no_number_in_a_script_gives_a_traceback(status_of, tmp_path, form, option):
    for value in ("9" * 5000, "9" * 400, "9" * 12, "0", "gpu:" + "9" * 400, "\u0663", "\u00b2"):
        (tmp_path / "job.sh").write_text(f"#!/bin/sh\n#SBATCH -J a\n{form % option}={value}\n")

        assert status_of("check", "job.sh") in (2, 3)


@pytest.mark.parametrize("limit", TOO_LARGE)
def test_a_script_past_a_limit_is_refused_by_that_limit(tmp_path, limit):
    (script := tmp_path / "job.sh").write_text(f"#!/bin/sh\n{TOO_LARGE[limit]}\n")

    assert limit in diagnose(script=script).unreadable[str(script)]
    with pytest.raises(UsageError, match=f"Cannot read job.sh: it has .*{limit}"):
        Check(script)


def test_a_long_list_of_commands_in_a_file_of_its_own_is_accepted(tmp_path):
    (tmp_path / "list.sh").write_text("true\n" * 40_000)
    (tmp_path / "job.sh").write_text("#!/bin/sh\nsh list.sh\n")

    checker = Check(tmp_path / "job.sh")._checker

    assert "list.sh" in checker.folder.names
    assert any("did not look for what list.sh needs" in each for each in checker.fit.adaptations)


@pytest.mark.parametrize("device", ["/dev/zero", "/dev/urandom"])
def test_a_device_is_no_log(device):
    assert "it is a device" in diagnose(device).unreadable[device]


def test_a_pipe_without_a_writer_is_no_log(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PATIENCE", 0)
    os.mkfifo(pipe := str(tmp_path / "pipe"))

    assert "a pipe that gave nothing" in diagnose(pipe).unreadable[pipe]


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ("#SLURM -p long", {"partition": "long"}),
        ("#SBATCH --container-type oci -N2", {"container-type": "oci", "nodes": "2"}),
        (
            "#BSUB -q long -n 2,8\nrun\n#BSUB -M 512 -cwd /x -W30\n#PBS -q unread",
            {
                "partition": "long",
                "ntasks": "8",
                "mem-per-cpu": "512K",
                "chdir": "/x",
                "time": "30",
            },
        ),
        ("#SBATCH --ignore-pbs\n#BSUB -q long", {"ignore-pbs": ""}),
    ],
)
def test_every_kind_of_directive_that_sbatch_reads_is_read(lines, options):
    assert {each.name: each.value for each in sbatch.options_of(f"#!/bin/sh\n{lines}")} == options
