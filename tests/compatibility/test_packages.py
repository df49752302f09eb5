"""A wheel and a source archive, each installed in an environment of its own, run a scenario."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

CHECKOUT = Path(__file__).parents[2]


def uv(*words):
    subprocess.run([find_uv_bin(), "--quiet", *words], check=True)


@pytest.mark.engine
@pytest.mark.parametrize("kind", ["wheel", "sdist"])
def test_a_package_runs_a_scenario(kind, tmp_path):
    uv("build", f"--{kind}", "--python", sys.executable, "--out-dir", tmp_path / "dist", CHECKOUT)
    (package,) = tmp_path.glob("dist/slurmfault-*")
    uv("venv", "--python", sys.executable, tmp_path / "env")
    uv("pip", "install", "--python", tmp_path / "env", package)

    done = subprocess.run(
        [tmp_path / "env/bin/slurmfault", "reproduce", "stripped_path"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "execve(): python: No such file" in done.stdout
    assert f"The scenario's files are in {tmp_path}/env/" in done.stdout
