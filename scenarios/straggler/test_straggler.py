import pytest

from slurmfault import faults, scenario, when

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.slurmfault_site(nodes=3, conda=["python=3.12", "mpi4py", "mpich"]),
]


def submit(cluster, *on_a_slow_node):
    cluster.upload("work.py", "work.sbatch")
    return cluster.sbatch("work.sbatch", args=on_a_slow_node)


@scenario.control("time-limit")
def test_on_like_nodes_the_probe_finds_nothing(fault_cluster):
    job = submit(fault_cluster, "requeue_elsewhere").wait()

    assert [attempt.state for attempt in job.attempts] == ["COMPLETED"]
    assert "step 3 waited for []" in job.output


@scenario.reproduces("time-limit")
def test_every_step_waits_for_the_slow_node(fault_cluster):
    fault_cluster.inject(faults.SlowNode(12, "c2"))
    fault_cluster.inject(faults.TimeLimit(), when.output("step 1"))

    job = submit(fault_cluster).wait()

    assert job.state == "TIMEOUT"
    assert "step 1 waited for ['c2']" in job.output


@scenario.mitigation("time-limit")
def test_a_probe_sends_the_job_to_other_nodes(fault_cluster):
    fault_cluster.inject(faults.SlowNode(12, "c2"))

    job = submit(fault_cluster, "requeue_elsewhere").wait()

    assert [attempt.nodes for attempt in job.attempts] == [("c1", "c2"), ("c1", "c3")]
    assert job.output.endswith("step 3 waited for []\n")


@scenario.non_fix
def test_a_plain_requeue_gets_the_same_nodes(fault_cluster):
    fault_cluster.inject(faults.SlowNode(12, "c2"))

    job = submit(fault_cluster, "requeue_job").wait_for(output="step 1 waited for ['c2']")

    assert [attempt.nodes for attempt in job.attempts] == [("c1", "c2")] * 2
