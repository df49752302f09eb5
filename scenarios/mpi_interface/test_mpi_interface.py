import pytest

from slurmfault import scenario

DOCKER0 = """#!/bin/sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
ip link add docker0 type veth peer name container0 || exit 0
ip address add 172.17.0.1/16 dev docker0
ip link set docker0 up
ip link set container0 up
"""

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.slurmfault_site(
        conda=["python=3.12", "mpi4py", "openmpi=4"],
        config={"Prolog": "/etc/slurm/docker0.sh", "PrologFlags": "Alloc"},
        files={"/etc/slurm/docker0.sh": DOCKER0},
    ),
]


def submit(cluster, nodes, **env):
    cluster.upload("ring.py", "ring.sbatch")
    return cluster.sbatch("ring.sbatch", f"--nodes={nodes}", env=env)


@scenario.control("mpi-fabric")
def test_on_one_node_it_works(fault_cluster):
    assert submit(fault_cluster, 1).wait().output.endswith("passed 4194304\n")


@scenario.reproduces("mpi-fabric")
def test_on_two_a_rank_connects_to_its_own_node(fault_cluster):
    job = submit(fault_cluster, 2).wait_for(output="cannot find a corresponding process")

    assert "passed" not in job.output


@scenario.mitigation("mpi-fabric")
def test_naming_the_interface(fault_cluster):
    job = submit(fault_cluster, 2, OMPI_MCA_btl_tcp_if_include="eth0").wait()

    assert job.output.endswith("passed 4194304\n")
