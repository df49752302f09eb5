import pytest

from slurmfault import faults, scenario, when

SOFTWARE = ["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]  # as in lightning_requeue
pytestmark = [pytest.mark.heavy, pytest.mark.slurmfault_site(nodes=3, conda=SOFTWARE)]


def train(cluster, way):
    """Lose the node of rank 0 half-way through its fourth checkpoint."""
    cluster.upload("train.py", "train.sbatch")
    cluster.inject(faults.NodeLoss(), when.writing("*model.pt*", nth=4, after_bytes=80_000))
    return cluster.sbatch("train.sbatch", args=[way]).wait(timeout=400)


@scenario.reproduces
def test_every_rank_fails_on_the_half_written_checkpoint(fault_cluster):
    first, second = train(fault_cluster, "in-place").attempts

    assert (first.state, second.state) == ("NODE_FAIL", "FAILED")
    assert "failed finding central directory" in second.output
    assert "ChildFailedError" in second.output


@scenario.mitigation
def test_after_an_atomic_save_both_ranks_resume_on_the_nodes_that_are_left(fault_cluster):
    first, second = train(fault_cluster, "atomic").attempts

    assert (first.state, second.state) == ("NODE_FAIL", "COMPLETED")
    assert first.nodes != second.nodes
    assert "rank 0 of 2 starts after step 3" in second.output
    assert "rank 1 of 2 starts after step 3" in second.output
    assert float(fault_cluster.read_text("weights.txt")) == pytest.approx(73.637, abs=0.01)
