import pytest

from slurmfault import scenario

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(conda=["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]),
]


def run(cluster, *args, env=None):
    cluster.upload("train.py", "train.sbatch")
    return cluster.sbatch("train.sbatch", args=args, env=env).wait(timeout=180)


def assert_trained(job):
    assert job.state == "COMPLETED"
    assert "trained\n" in job.output


@scenario.control("nccl-timeout", "nccl-error")
def test_two_ranks_share_four_batches(fault_cluster):
    assert_trained(run(fault_cluster, "4"))


class TestUnevenBatches:
    @scenario.reproduces("nccl-timeout")
    def test_the_rank_with_the_fifth_batch_waits_alone(self, fault_cluster):
        job = run(fault_cluster, "5")

        assert job.state != "COMPLETED"
        assert "Timed out waiting" in job.output

    @scenario.mitigation("nccl-timeout")
    def test_dropping_the_last_batch(self, fault_cluster):
        assert_trained(run(fault_cluster, "5", "drop_last"))


class TestInterface:
    @scenario.reproduces("nccl-error")
    def test_the_ranks_use_an_interface_that_does_not_leave_the_node(self, fault_cluster):
        job = run(fault_cluster, "4", env={"GLOO_SOCKET_IFNAME": "lo"})

        assert job.state != "COMPLETED"
        assert "trained" not in job.output

    @scenario.mitigation("nccl-error")
    def test_naming_the_interface_between_the_nodes(self, fault_cluster):
        assert_trained(run(fault_cluster, "4", env={"GLOO_SOCKET_IFNAME": "eth0"}))
