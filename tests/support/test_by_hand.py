"""`up`, `inject`, `put`, `get`, `shell` and `new`, as staff use them."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from functools import partial

import pytest

from slurmfault import Cluster, Site

COMMAND = [sys.executable, "-m", "slurmfault"]


def slurmfault(*words, cwd=None, **env):
    return subprocess.run(
        [*COMMAND, *words], capture_output=True, text=True, cwd=cwd, env=os.environ | env
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["NodeLos()"], "Did you mean 'NodeLoss'"),
        (["FileError(open('made', 'w'))"], "literal arguments only"),
        (["FileError("], "literal arguments only"),
        (["__import__('os').mkdir('made')"], "Unknown fault"),
        (["Preempt(1, 2, 3, 4, 5)"], "positional argument"),
        (["Rewrite('sacct', 1)"], "only a test"),
        (["Preempt()", "--when", "outpt('a')"], "Did you mean 'output'"),
    ],
)
def test_a_fault_is_parsed_and_never_run(tmp_path, words, message):
    result = slurmfault("inject", *words, cwd=tmp_path)

    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert not [*tmp_path.iterdir()]


@contextlib.contextmanager
def injecting(name, *words):
    command = [*COMMAND, "inject", "--cluster", name, *words]
    # A run in the background hands down that SIGINT is ignored.
    heeds_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, preexec_fn=heeds_ctrl_c, **output) as p:
        try:
            yield p
        finally:
            p.kill()


@pytest.mark.engine
def test_a_ticket_is_reproduced_by_hand(tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/bash\necho step 1; echo step 2; sleep 600\n")
    started = slurmfault("up", "--nodes=1", "--pip=six")
    name = re.search(r"(\S+) is up,", started.stdout)[1]

    def on_it(command, *words):
        return slurmfault(command, "--cluster", name, *words, cwd=tmp_path)

    def shell(command):
        result = on_it("shell", "-c", command)
        return result.stdout + result.stderr

    try:
        assert shell("python3 -c 'import six'") == ""
        assert on_it("put", "job.sh").returncode == 0

        with injecting(name, 'FileError("ESTALE", path="*.lock")') as inject:
            assert "is applied" in inject.stdout.readline()
            assert "Stale file handle" in shell("touch a.lock")
            inject.send_signal(signal.SIGINT)
            assert ("is healed" in inject.stdout.read(), inject.wait()) == (True, 0)
        assert shell("touch a.lock") == ""

        with injecting(name, "Kill()", "--when", 'output("step 2")') as inject:
            assert "waits for" in inject.stdout.readline()
            shell("sbatch --wait job.sh")
            assert "is applied" in inject.stdout.readline()
        assert "FAILED" in shell("scontrol show job 1")

        with injecting(name, "DiskFull()") as inject:
            inject.stdout.readline()
        assert shell("until echo a > b; do sleep 0.1; done 2> /dev/null") == ""

        with injecting(
            name, 'FileError("EIO", path="unused")', "--until", "elapsed(0.1)"
        ) as inject:
            assert ("no call met it" in inject.stdout.read(), inject.wait()) == (True, 1)

        assert on_it("get", "slurm-1.out").returncode == 0
        assert (tmp_path / "slurm-1.out").read_text().startswith("step 1\n")
        assert "No such file" in on_it("get", "absent").stderr
    finally:
        on_it("down")


@pytest.mark.engine
def test_shell_enters_a_cluster_that_python_holds():
    with Cluster(Site(nodes=1)) as cluster:
        cluster.write_text("mark", "here")
        listed = json.loads(slurmfault("status", "--json").stdout)["clusters"]
        own = [each["name"] for each in listed if each["pid"] == os.getpid()]

        assert slurmfault("shell", "--cluster", own[-1], "-c", "cat mark").stdout == "here"


THEIRS = """#!/bin/bash\r
#SBATCH -p gpu-long -A physics --gres=gpu:a100:2 --reservation=course\r
#SBATCH --array=3-900 -o /home/me/logs/%A_%a.out\r
module load absent && ./train\r
"""


@pytest.mark.engine
@pytest.mark.parametrize("words", [[], ["--script", "theirs.sh"]], ids=["ours", "theirs"])
def test_a_new_scenario_passes_as_it_stands(tmp_path, words):
    (tmp_path / "theirs.sh").write_text(THEIRS)
    assert slurmfault("new", "ticket_7", *words, cwd=tmp_path).returncode == 0

    result = slurmfault("reproduce", "ticket_7", "--all", "--json", cwd=tmp_path)

    assert result.returncode == 0, result.stderr
    assert [test["outcome"] for test in json.loads(result.stdout)["tests"]] == ["passed"] * 3


def test_own_scenarios_are_listed_and_never_replaced(tmp_path):
    slurmfault("new", "ticket_7", cwd=tmp_path)
    (tmp_path / "site.toml").write_text("schema = 1\n")

    again = slurmfault("new", "ticket_7", cwd=tmp_path)
    elsewhere = slurmfault("list", "--group=own", SLURMFAULT_CATALOG=str(tmp_path / "site.toml"))

    assert (again.returncode, "Choose another name" in again.stderr) == (2, True)
    assert "ticket_7" in slurmfault("list", cwd=tmp_path).stdout
    assert "ticket_7  a job that is not requeued" in elsewhere.stdout
