import pytest

from slurmfault import faults, scenario

HEALTH_CHECK = """#!/bin/sh
ls /shared/work > /dev/null ||
    scontrol update NodeName="$(hostname)" State=DRAIN Reason="no /shared"
"""


def run(cluster, *options, script="work.sbatch"):
    cluster.upload(script)
    return cluster.sbatch(script, *options).wait()


def course(job):
    return [(attempt.state, *attempt.nodes) for attempt in job.attempts]


@scenario.control("lost-mount")
def test_slurm_prefers_the_first_node(fault_cluster):
    assert course(run(fault_cluster)) == [("COMPLETED", "c1")]


@scenario.reproduces("lost-mount")
def test_every_retry_lands_there_and_leaves_no_log(fault_cluster):
    fault_cluster.inject(faults.LostMount("c1"))

    jobs = [run(fault_cluster) for _ in range(3)]

    assert [(course(job), job.output) for job in jobs] == [([("FAILED", "c1")], "")] * 3
    assert fault_cluster.run("sinfo -h -p normal -n c1 -o %T").stdout == "idle\n"
    assert "couldn't chdir" in fault_cluster.run("srun -w c1 true").stderr


@scenario.mitigation("lost-mount")
def test_excluding_the_node(fault_cluster):
    fault_cluster.inject(faults.LostMount("c1"), required=False)

    assert course(run(fault_cluster, "--exclude=c1")) == [("COMPLETED", "c2")]


@scenario.mitigation
def test_a_script_that_requeues_itself_elsewhere(fault_cluster):
    fault_cluster.inject(faults.LostMount("c1"))

    job = run(fault_cluster, script="escaping.sbatch")

    assert course(job) == [("REQUEUED", "c1"), ("COMPLETED", "c2")]
    assert fault_cluster.read_text("result.txt") == "c2\n"


@scenario.mitigation("lost-mount")
@pytest.mark.slurmfault_site(
    config={"HealthCheckProgram": "/etc/slurm/health.sh", "HealthCheckInterval": 2},
    files={"/etc/slurm/health.sh": HEALTH_CHECK},
)
def test_a_health_check_drains_the_node(fault_cluster):
    fault_cluster.inject(faults.LostMount("c1"))

    fault_cluster.run("until sinfo -R | grep 'no /shared'; do sleep 0.2; done", user="root")

    assert course(run(fault_cluster)) == [("COMPLETED", "c2")]
