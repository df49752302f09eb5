"""Public tools' own Slurm tests, unedited, under `slurmfault run`. See docs/compose.md."""

import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from slurmfault._software.pip_settings import PipSettings

pytestmark = pytest.mark.heavy

SITES = Path(__file__).with_name("sites")
# For each release: the command, and how many tests it runs.
SUITES = {
    "simple-slurm==0.3.6": ("pytest test", 25),
    "pydra==0.25": ("pytest pydra/engine/tests/test_submitter.py -k slurm", 13),
    # The archive lacks the conftest.py that loads its configuration, and then those fixtures.
    "dask-jobqueue==0.9.0": (
        "sbatch --wait --ntasks=4 --wrap 'python -m pytest -p dask_jobqueue "
        "-p distributed.utils_test dask_jobqueue/tests/test_slurm.py'",
        9,
    ),
    "parsl==2026.10.26": (
        "pytest parsl/tests/test_python_apps parsl/tests/test_bash_apps "
        "--config parsl/tests/configs/slurm_local.py",
        113,
    ),
}
# Parsl's tests that allow from 5 ms to 0.2 s of real time, which a busy machine does not keep to.
TIMED = ("test_timeout", "test_walltime_longer")


def source_of(release, folder):
    """Unpack the release's source archive. Unlike `pip download`, this runs none of its code."""
    environment = PipSettings(folder).environment
    index = environment.get("UV_DEFAULT_INDEX")
    unearth = [sys.executable, "-m", "uv", "tool", "run", "unearth==0.17.5", "--no-binary"]
    options = [f"--download={folder}", *[f"--index-url={index}"] * bool(index)]
    subprocess.run([*unearth, *options, release], env=environment, check=True)
    (source,) = (path for path in folder.iterdir() if path.is_dir())
    return source


def outcome_of(report):
    """How many tests there were, and those that failed for no known reason."""
    cases = list(ElementTree.parse(report).iter("testcase"))
    failed = [c.get("name") for c in cases if c.findall("failure") + c.findall("error")]
    return len(cases), [name for name in failed if not name.startswith(TIMED)]


@pytest.mark.parametrize("release", SUITES)
def test_an_unedited_suite_passes(release, tmp_path):
    command, count = SUITES[release]
    source = source_of(release, tmp_path)
    with open(source / "pyproject.toml", "a") as project:
        project.write("\n" + (SITES / f"{release.partition('=')[0]}.toml").read_text())
    run = [sys.executable, "-m", "slurmfault", "run", "--download=junit.xml"]
    run += ["--env=PYTEST_ADDOPTS=--junitxml=junit.xml", "--"]

    subprocess.run([*run, *shlex.split(command)], cwd=source)

    assert outcome_of(source / "junit.xml") == (count, [])
