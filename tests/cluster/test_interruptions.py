"""However a run ends, its containers stop by themselves, and the next run removes the rest."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from docker.errors import NotFound

from slurmfault._hosts import engine, inventory

pytestmark = pytest.mark.engine

INTERRUPTED = Path(__file__).with_name("interrupted_start.py")

STEPS = [
    "create_volume",
    "create_container",
    "attach_socket",
    "start",
    "late_start",
    "Prepare",
    "JoinNetwork",
    "munged",
    "mariadbd",
    "slurmdbd",
    "slurmctld",
    "slurmd",
]

HANGS = """
import os, pathlib
from slurmfault import faults

def test_hangs(fault_cluster):
    hang = fault_cluster.inject(faults.FileHang(op="mkdir"))
    fault_cluster.run("sbatch --wrap 'mkdir hung'; mkdir hung &")
    hang.wait()
    pathlib.Path("pipe").write_text(f"{fault_cluster._instance.name} {os.getpid()}")
    fault_cluster.run("sleep 600", timeout=600)
"""


@pytest.fixture
def client():
    return engine.connect()


def running(client, name):
    return client.api.containers(filters={"label": f"slurmfault={name}"})


def await_the_end(client, name):
    for container in running(client, name):
        with contextlib.suppress(NotFound):
            client.api.wait(container, timeout=60)
    assert running(client, name) == []


def exists(client, name):
    return name in [found.name for found in inventory.clusters(client)]


@pytest.mark.parametrize("step", STEPS)
def test_a_start_that_is_killed_after_any_step(client, step):
    owner = subprocess.run([sys.executable, INTERRUPTED, step, "kill"], capture_output=True)
    name = owner.stdout.decode().strip()

    assert owner.returncode == -signal.SIGKILL, owner.stderr
    await_the_end(client, name)
    inventory.sweep(client)
    assert not exists(client, name)


@pytest.mark.parametrize(
    ("ending", "words"),
    [("error", "injected"), ("ctrl-c", "KeyboardInterrupt")],
)
@pytest.mark.parametrize("step", ["create_volume", "create_container", "start", "slurmd"])
def test_a_start_that_fails_or_is_interrupted_cleans_up_itself(client, step, ending, words):
    owner = subprocess.run([sys.executable, INTERRUPTED, step, ending], capture_output=True)

    assert words in owner.stderr.decode()
    assert not exists(client, owner.stdout.decode().strip())


def test_an_owner_that_nobody_has_reaped_counts_as_dead(client):
    command = [sys.executable, INTERRUPTED, "create_volume", "kill"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as owner:
        name = owner.stdout.readline().strip()
        os.waitid(os.P_PID, owner.pid, os.WEXITED | os.WNOWAIT)

        inventory.sweep(client)

        assert not exists(client, name)


@pytest.mark.parametrize(
    ("options", "victim", "ending"),
    [
        ([], "all", signal.SIGINT),
        ([], "pytest", signal.SIGKILL),
        (["-n1"], "all", signal.SIGINT),
        (["-n1"], "pytest", signal.SIGKILL),
        (["-n1"], "worker", signal.SIGKILL),
    ],
    ids=["ctrl-c", "kill", "xdist-ctrl-c", "xdist-kill", "xdist-kill-worker"],
)
def test_a_cluster_ends_with_its_test_run(client, pytester, options, victim, ending):
    pytester.makepyfile(test_suite=HANGS)
    os.mkfifo("pipe")
    # If pytest ends early, the shell writes to the pipe, so that reading it cannot hang.
    command = ["sh", "-c", '"$@" & echo $!; wait $!; : 1<> pipe', "sh"]
    command += ["env", "--default-signal=INT", sys.executable, "-m", "pytest", "-q", *options]
    # A worker inherits the second stream, so its end marks the end of them all.
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **streams) as run:
        try:
            main = int(run.stdout.readline())
            name, worker = Path("pipe").read_text().split()
            assert len(running(client, name)) == 4

            os.kill({"all": -run.pid, "pytest": main, "worker": int(worker)}[victim], ending)

            await_the_end(client, name)
            run.communicate(timeout=60)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)

    inventory.sweep(client)
    assert not exists(client, name)
