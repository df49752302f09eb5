import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def slurmfault(*words, **env):
    command = [sys.executable, "-m", "slurmfault", *words]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **env})


@pytest.mark.engine
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["reproduce", "oom"], "Unknown scenario 'oom'"),
        (["reproduce", "oomkill"], "Did you mean 'oom_kill'"),
        (["build", "--slurm", "25.05"], "Choose from: 20.11, 22.05, 23.11, 24.11, 25.11, 26.05"),
        (["up", "--nodes", "0"], "nodes must be"),
        (["shell", "--cluster", "nope"], "No cluster 'nope' is up"),
    ],
)
def test_bad_usage_exits_2(words, message):
    result = slurmfault(*words)

    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert message in result.stderr


@pytest.mark.parametrize(
    "command", ["up", "status", "down", "build", "doctor", "reproduce oom_kill"]
)
def test_no_engine_exits_3(tmp_path, command):
    result = slurmfault(*command.split(), DOCKER_HOST=f"unix://{tmp_path}/none.sock")

    assert (result.returncode, "Traceback" in result.stderr) == (3, False)
    assert "No Docker engine answers" in result.stdout + result.stderr


def test_a_forbidden_socket_names_the_group(tmp_path):
    # Root passes every permission check, unless it gives that power up.
    unprivileged = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "s"))
        (tmp_path / "s").chmod(0)
        result = subprocess.run(
            [*unprivileged, sys.executable, "-m", "slurmfault", "status"],
            env={**os.environ, "DOCKER_HOST": f"unix://{tmp_path}/s"},
            capture_output=True,
            text=True,
        )

    assert result.returncode == 3
    assert "usermod -aG docker" in result.stderr


def test_list_gives_every_scenario_a_summary():
    listed = json.loads(slurmfault("list", "--json").stdout)

    folders = {path.parent.name for path in CHECKOUT.glob("scenarios/*/test_*.py")}
    assert {entry["name"] for entry in listed["scenarios"] if entry["summary"]} == folders


def test_doctor_tries_a_real_cluster(fault_cluster):
    report = json.loads(slurmfault("doctor", "--json", "--slurm", fault_cluster.slurm).stdout)

    assert report["ok"]
    assert {"engine", "image", "cluster", "memory"} <= {check["name"] for check in report["checks"]}


def test_a_kept_cluster_can_be_entered_and_down_spares_an_owned_one(pytester, fault_cluster):
    pytester.makepyfile("def test_a(fault_cluster): fault_cluster.write_text('note', 'kept')")
    kept = pytester.runpytest_subprocess("--slurmfault-keep")
    name = kept.stderr.str().partition("kept ")[2].partition(":")[0]
    try:
        clusters = json.loads(slurmfault("status", "--json").stdout)["clusters"]
        assert [cluster["detached"] for cluster in clusters if cluster["name"] == name] == [True]
        job = "sbatch --quiet --wait -o log --wrap 'cat note' && cat log"
        assert slurmfault("shell", "--cluster", name, "-c", job).stdout == "kept"
        assert slurmfault("down", "--cluster", fault_cluster._instance.name).returncode == 2
    finally:
        assert slurmfault("down", "--cluster", name).stdout == f"Removed {name}.\n"
    assert fault_cluster.run("true").returncode == 0


@pytest.mark.slurmfault_needs("memory")
def test_reproduce_works_from_a_git_url_outside_the_checkout(tmp_path, fault_cluster):
    """pip builds a wheel from the URL, so this covers both ways of installing."""
    source, installed = tmp_path / "source", tmp_path / "installed"
    git = ["git", f"--git-dir={source}", f"--work-tree={CHECKOUT}", "-c", "user.name=test"]
    subprocess.run(["git", "init", "--quiet", "--bare", source], check=True)
    subprocess.run([*git, "add", "--all"], check=True)
    subprocess.run([*git, "-c", "user.email=test@localhost", "commit", "-qm", "test"], check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", installed]
    subprocess.run([*pip, f"git+file://{source}"], check=True)

    result = subprocess.run(
        [installed / "bin/slurmfault", "reproduce", "oom_kill", "--slurm", fault_cluster.slurm],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stderr
    failure, fix = result.stdout.partition("== The failure")[2].split("== The fix")
    assert "OUT_OF_MEMORY" in failure
    assert "Detected 1 oom" in failure
    assert "COMPLETED" in fix
    assert str(installed) in fix
