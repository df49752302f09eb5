from pathlib import Path

import pytest

from slurmfault import faults, scenario

pytestmark = pytest.mark.slurmfault_site(
    config={"Prolog": "/etc/slurm/prolog.sh"},
    files={"/etc/slurm/prolog.sh": Path(__file__).with_name("prolog.sh").read_text()},
)


def submit(cluster):
    """Slurm gives an idle cluster's first node to the job."""
    cluster.upload("work.sbatch")
    return cluster.sbatch("work.sbatch")


def held_by_a_full_node(cluster):
    cluster.inject(faults.ScratchFull(node="c1"))
    job = submit(cluster)
    squeue = f"squeue --jobs={job.id} --states=PENDING --format='%i %T %R'"
    cluster.run(f"until {squeue} | grep -i held; do sleep 0.1; done", timeout=60)
    nodes = cluster.run("sinfo -hN -p normal -o '%N %T %E'", user="root").stdout  # as staff do
    return job, nodes.splitlines()


@scenario.control("bad-node", "pending-forever")
def test_a_healthy_node_runs_the_job(fault_cluster):
    job = submit(fault_cluster).wait(timeout=60)

    assert (job.state, job.output) == ("COMPLETED", "ran on c1\n")


@scenario.reproduces("bad-node", "pending-forever")
def test_the_node_drains_and_the_job_is_held_although_another_node_is_idle(fault_cluster):
    job, nodes = held_by_a_full_node(fault_cluster)

    assert nodes[0].startswith("c1 drain")
    assert "Prolog" in nodes[0]
    assert nodes[1] == "c2 idle none"
    assert job.state == "PENDING"
    assert "ran on" not in job.output


@scenario.mitigation
def test_releasing_the_job_runs_it_on_another_node(fault_cluster):
    job, _ = held_by_a_full_node(fault_cluster)

    assert fault_cluster.run(f"scontrol release {job.id}").returncode == 0

    assert (job.wait(timeout=60).state, job.output) == ("COMPLETED", "ran on c2\n")
