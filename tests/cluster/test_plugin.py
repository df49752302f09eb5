"""The plugin, as a user's own pytest run meets it."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

SUITE = """
import pytest
from slurmfault import faults, scenario, when

def run(cluster, text):
    cluster.write_text("job.sh", "#!/bin/bash\\n" + text)
    return cluster.sbatch("job.sh").wait(timeout=60)

def test_never_fired(fault_cluster):
    fault_cluster.inject(faults.Preempt(), when.output("step 3"))
    run(fault_cluster, "echo epoch 10")

def test_no_hit(fault_cluster):
    fault_cluster.inject(faults.FileError("EIO", path="*.pkl"))

@scenario.reproduces("host-oom")
def test_wrong_signature(fault_cluster):
    run(fault_cluster, "no-such-program")

def test_leaves_a_mess(fault_cluster):
    run(fault_cluster, "touch /tmp/x /dev/shm/x ~/x; mkdir d; ln -s /etc/passwd d/link")
    fault_cluster.run("setsid sleep 600 & touch /tmp/x; sbatch -a 1-100%5 --wrap 'sleep 600'")
    fault_cluster.inject(faults.Drain("c2"))
    fault_cluster.inject(faults.FileHang(path="hung"), required=False)
    fault_cluster.inject(faults.Banner("squeue", "hello"), required=False)
    fault_cluster.run("touch hung &")
    global hosts
    hosts = fault_cluster._instance.session.hosts

@scenario.control
def test_finds_it_gone(fault_cluster):
    assert fault_cluster._instance.session.hosts is hosts, "a reset is enough"
    assert fault_cluster.jobs() == []
    for host in ("login", "c1", "c2"):
        look = "find . ~ /tmp /dev/shm -mindepth 1; pgrep sleep; squeue -h -t all"
        left = fault_cluster.run(look, on=host)
        assert left.stdout + left.stderr == ""
    assert fault_cluster.run("sinfo -h -o %T; touch hung").stdout == "idle\\n"
"""


@pytest.mark.engine
def test_no_empty_pass_no_leak_and_evidence_for_every_test(pytester, monkeypatch):
    monkeypatch.setenv("SLURMFAULT_SLOWDOWN", "5")  # or a slow reset ends in a new cluster
    pytester.makepyfile(test_suite=SUITE)

    result = pytester.runpytest_subprocess("--junitxml=out.xml", "--slurmfault-artifacts=kept")

    result.assert_outcomes(passed=2, failed=3)
    result.stdout.fnmatch_lines(
        [
            "*FaultNeverFired: Preempt() waited for when.output('step 3')*",
            "*epoch 10",
            "*slurmfault jobs*",
            "job * (job.sh): COMPLETED, exit code 0",
            "*slurmfault timeline*",
            "* armed   Preempt() at when.output('step 3')",
            "*SlurmdTimeout=* (stock 300)*",
            "*FileError('EIO', path='*.pkl') was in force, but no call met it.",
            "*needs the signature 'host-oom'*They showed: command-not-found.",
        ]
    )
    roles = ElementTree.parse(pytester.path / "out.xml").findall(".//*[@name='slurmfault_role']")
    assert [role.get("value") for role in roles] == ["reproduces", "control"]
    (folder,) = pytester.path.glob("kept/*never_fired*")
    assert [log.read_text() for log in folder.glob("job-*")] == ["epoch 10\n"]
    assert {"timeline.txt", "c1-slurmd.log"} <= {path.name for path in folder.iterdir()}
    assert json.loads((folder / "evidence.json").read_text())["schema"] == 1
    assert not any(path.is_symlink() for path in pytester.path.glob("kept/**/*"))


def test_without_an_engine_the_run_fails_with_one_message(pytester, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{pytester.path}/none.sock")
    pytester.makepyfile("def test_a(fault_cluster): pass\ndef test_b(fault_cluster): pass")

    result = pytester.runpytest_subprocess()

    assert result.ret == 3
    assert result.stdout.str().count("No Docker engine answers") == 1


def test_without_an_engine_other_tests_still_run(pytester, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{pytester.path}/none.sock")
    pytester.makepyfile("def test_a(fault_cluster): pass\ndef test_b(): pass")

    pytester.runpytest_subprocess().assert_outcomes(passed=1, errors=1)


def test_a_list_of_versions_runs_one_after_the_other(pytester):
    pytester.makepyfile("def test_a(fault_cluster): pass\ndef test_b(fault_cluster): pass")

    result = pytester.runpytest_subprocess("--slurmfault-slurm=22.05,24.11", "--collect-only", "-q")

    names = [line.partition("::")[2] for line in result.outlines[:4]]
    assert names == ["test_a[22.05]", "test_b[22.05]", "test_a[24.11]", "test_b[24.11]"]


def test_a_cluster_that_a_test_makes_itself_gets_the_first_version(pytester):
    pytester.makepyfile("from slurmfault import *\ndef test_a(): assert Cluster().slurm == '22.05'")

    pytester.runpytest_subprocess("--slurmfault-slurm=22.05,24.11").assert_outcomes(passed=1)


@pytest.mark.engine
def test_an_unknown_version_or_site_field_is_named(pytester):
    pytester.makepyfile(
        "import pytest\n@pytest.mark.slurmfault_site(node=3)\ndef test_a(fault_cluster): pass"
    )

    version = pytester.runpytest_subprocess("--slurmfault-slurm=24.1")
    field = pytester.runpytest_subprocess()

    assert "Did you mean '24.11'" in version.stderr.str()
    assert "Did you mean 'nodes'" in field.stdout.str()
    assert "Traceback" not in version.stderr.str() + field.stdout.str()


def test_loading_the_plugin_imports_nothing_heavy():
    code = "import sys, slurmfault._plugin; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"docker", "hypothesis", "slurmfault._cluster", "slurmfault._signatures"} & {*loaded}


def test_tests_with_one_site_run_together_where_no_fixture_minds(pytester):
    def module(*tests, prologue=""):
        marks = {"a": "", "b": "@pytest.mark.slurmfault_site(nodes=1)\n"}
        bodies = [f"{marks[t[0]]}def test_{t}(fault_cluster): pass\n" for t in tests]
        return "".join(["import pytest\n", prologue, *bodies])

    pytester.makepyfile(
        test_1=module("a1", "b1", "a2"),
        test_2=module("b2", "a3") + "def test_without_a_cluster(): pass",
        test_3=module("a4", "b3"),
        test_4=module("a5", "b4", "a6", prologue="def setup_module(): pass\n"),
    )

    lines = pytester.runpytest("--collect-only", "-q").outlines

    order = [line.partition("::test_")[2] for line in lines if "::" in line]
    assert " ".join(order) == "a1 a2 a3 b1 b2 without_a_cluster a4 b3 a5 a6 b4"
