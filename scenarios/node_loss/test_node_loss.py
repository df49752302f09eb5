from slurmfault import faults, scenario, when


def train(cluster, way):
    """Lose the node half-way through the fourth checkpoint."""
    cluster.upload("train.py", "train.sbatch")
    cluster.inject(faults.NodeLoss(), when.writing("*checkpoint.pkl*", nth=4, after_bytes=50_000))
    return cluster.sbatch("train.sbatch", args=[way]).wait(timeout=120)


@scenario.control("node-failure")
def test_on_healthy_nodes_the_job_completes(fault_cluster):
    fault_cluster.upload("two_nodes.sbatch")

    job = fault_cluster.sbatch("two_nodes.sbatch", args=["0"]).wait(timeout=60)

    assert job.state == "COMPLETED"
    assert job.output.count("is up") == 2


@scenario.reproduces("node-failure")
def test_losing_one_node_ends_the_whole_job(fault_cluster):
    fault_cluster.upload("two_nodes.sbatch")
    fault_cluster.inject(faults.NodeLoss("c2"), when.output("is up", nth=2))

    job = fault_cluster.sbatch("two_nodes.sbatch", args=["3600"]).wait(timeout=120)

    assert [attempt.state for attempt in job.attempts] == ["NODE_FAIL"]
    assert "DUE TO NODE FAILURE" in job.output


@scenario.non_fix
def test_a_checkpoint_saved_in_place_is_cut_short(fault_cluster):
    job = train(fault_cluster, "in-place")

    first, second = job.attempts
    assert (first.state, second.state) == ("NODE_FAIL", "FAILED")
    assert "pickle data was truncated" in second.output


@scenario.mitigation
def test_an_atomic_checkpoint_resumes_on_another_node(fault_cluster):
    job = train(fault_cluster, "atomic")

    first, second = job.attempts
    assert (first.state, second.state) == ("NODE_FAIL", "COMPLETED")
    assert first.output.endswith("step 3 done\n")  # no one is left there to say why
    assert first.nodes != second.nodes
    assert second.output.startswith("starting after step 3\n")
    assert second.output.endswith("total 55\n")
