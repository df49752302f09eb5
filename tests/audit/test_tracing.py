"""A traced command must behave as the real one does."""

import signal

import pytest

from slurmfault._audit.tracing import Tracer


@pytest.fixture
def tracer(fault_cluster):
    return Tracer(fault_cluster._instance.timeline)


def test_both_streams_and_the_status_reach_the_caller_and_the_trace(fault_cluster, tracer):
    result = fault_cluster.run("sinfo -h -o %R; squeue -j 999999")

    assert (result.returncode, result.stdout) == (1, "normal\n")
    assert "Invalid job id" in result.stderr
    assert [(call.command, call.returncode, call.answer) for call in tracer.calls] == [
        ("sinfo", 0, result.stdout),
        ("squeue", 1, result.stderr),
    ]


def test_ctrl_c_ends_a_script_that_waits_in_sbatch(fault_cluster, tracer):
    client = fault_cluster.start("sbatch --wait --hold --wrap true; echo went on")
    client.wait_for(output="Submitted batch job")

    client.kill("INT")

    assert client.wait().returncode == -signal.SIGINT


def test_a_command_does_not_outlive_its_callers_sigkill(fault_cluster, tracer):
    script = """
    sbatch --wait --hold --wrap true > said &
    until [ -s said ]; do sleep 0.05; done
    kill -KILL $!
    while pgrep -x -r R,S,D sbatch; do sleep 0.05; done
    """

    assert fault_cluster.run(script, timeout=20).returncode == 0
