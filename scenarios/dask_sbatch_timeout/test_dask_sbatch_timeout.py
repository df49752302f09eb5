import pytest

from slurmfault import faults, scenario, when

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(
        nodes=1, pip=["dask-jobqueue==0.9.0", "dask==2026.11.0", "distributed==2026.11.0"]
    ),
]


def states_after(cluster, command, *, stalled=True):
    cluster.upload("client.py")
    if stalled:
        cluster.inject(faults.Stall("slurmctld"), when.before("sbatch"), until=when.after("sbatch"))
    client = cluster.run(command)
    assert stalled or client.returncode == 0  # after a timeout, close() may raise as well
    return [job.state for job in cluster.jobs()]


@scenario.control
def test_it_cancels_its_one_job(fault_cluster):
    assert states_after(fault_cluster, "python client.py", stalled=False) == ["CANCELLED"]


@scenario.reproduces("controller-unreachable")
def test_after_a_timeout_it_submits_again_and_leaves_the_first_job(fault_cluster):
    assert states_after(fault_cluster, "python client.py") == ["PENDING", "CANCELLED"]


@scenario.mitigation
def test_cancelling_by_name_leaves_none(fault_cluster):
    assert states_after(fault_cluster, "python client.py --cancel-by-name") == ["CANCELLED"] * 2
