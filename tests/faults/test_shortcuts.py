"""Shortcuts past Slurm's timers. tests/core/test_shortcuts.py has the rules for taking them."""

import pytest

from slurmfault import faults
from slurmfault._cluster import evidence
from slurmfault._protocol.requests import ReadDaemonLogs

WORK = 'echo "attempt ${SLURM_RESTART_COUNT:-0}"; exec sleep 3000'


def shortcuts(cluster):
    return evidence.collect(cluster._instance.session)["shortcuts"]


def test_a_requeued_task_skips_its_delay_on_the_same_node(fault_cluster, script):
    job = script(WORK, "--array=4-5", "--nodelist=c1")
    task, other = (each.wait_for(output="attempt 0") for each in job.tasks)

    fault_cluster.run(f"scontrol requeue {task.id}")
    task.wait_for(output="attempt 1")

    (listed,) = shortcuts(fault_cluster)
    assert listed.startswith(f"job {task.id} may start again without waiting")
    assert [len(each.attempts) for each in (task, other)] == [2, 1]


@pytest.mark.slurmfault_site(nodes=3)
def test_slurm_gives_up_on_a_lost_node_in_its_own_words_and_on_no_other(fault_cluster, script):
    job = script(WORK).wait_for(output="attempt 0")
    bystander = script(WORK, "--nodelist=c3").wait_for(output="attempt 0")

    fault_cluster.inject(faults.NodeLoss(), job=job)
    job.wait_for(output="attempt 1")

    logs = fault_cluster._instance.session.hosts.controller.call(ReadDaemonLogs()).logs
    assert logs["slurmctld"].count("setting DOWN") == 1
    assert "Nodes c1 not responding, setting DOWN" in logs["slurmctld"]
    assert [attempt.state for attempt in job.attempts] == ["NODE_FAIL", "RUNNING"]
    assert [attempt.state for attempt in bystander.attempts] == ["RUNNING"]
    assert any(text.startswith("the clock moves on") for text in shortcuts(fault_cluster))
