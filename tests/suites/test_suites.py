"""Public tools' own Slurm tests, unedited, under `slurmfault run`. docs/run.md has the results."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from slurmfault._software.pip_settings import PipSettings

pytestmark = pytest.mark.heavy

SITES = Path(__file__).with_name("sites")
# For each release: the command, and how many of its tests pass. None may fail.
SUITES = {
    "simple-slurm==0.3.6": ("pytest test", 25),
    "pydra==0.25": ("pytest pydra/engine/tests/test_submitter.py -k slurm", 8),
    # The archive lacks the conftest.py that loads those fixtures.
    "dask-jobqueue==0.9.0": (
        "srun pytest -p distributed.utils_test dask_jobqueue/tests/test_slurm.py",
        9,
    ),
    "parsl==2026.10.26": (
        "pytest parsl/tests/test_python_apps parsl/tests/test_bash_apps "
        "--config parsl/tests/configs/slurm_local.py",
        100,
    ),
}


def source_of(release, folder):
    """Unpack the release's source archive. Unlike `pip download`, this runs none of its code."""
    environment = PipSettings(folder).environment
    index = environment.get("UV_DEFAULT_INDEX")
    unearth = [sys.executable, "-m", "uv", "tool", "run", "unearth==0.17.5", "--no-binary"]
    options = [f"--download={folder}", *[f"--index-url={index}"] * bool(index)]
    subprocess.run([*unearth, *options, release], env=environment, check=True)
    (source,) = (path for path in folder.iterdir() if path.is_dir())
    return source


@pytest.mark.parametrize("release", SUITES)
def test_an_unedited_suite_passes(release, tmp_path):
    command, passing = SUITES[release]
    source = source_of(release, tmp_path)
    with open(source / "pyproject.toml", "a") as project:
        project.write("\n" + (SITES / f"{release.partition('=')[0]}.toml").read_text())
    run = [sys.executable, "-m", "slurmfault", "run", "--download=junit.xml", "--"]

    done = subprocess.run([*run, *command.split(), "--junitxml=junit.xml"], cwd=source)

    cases = list(ElementTree.parse(source / "junit.xml").iter("testcase"))
    outcomes = {
        outcome: [case.get("name") for case in cases if case.find(outcome) is not None]
        for outcome in ("failure", "error", "skipped")
    }
    assert (done.returncode, outcomes["failure"], outcomes["error"]) == (0, [], [])
    assert len(cases) - len(outcomes["skipped"]) == passing
