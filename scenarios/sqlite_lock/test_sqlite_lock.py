from slurmfault import scenario


def run(cluster, script, tasks):
    cluster.upload("record.py", "rows.py", script)
    return cluster.sbatch(script, f"--array={tasks}").wait(timeout=60)


def recorded(cluster):
    return cluster.run("python3 rows.py results*.db").stdout.split()


@scenario.control("sqlite-locked")
def test_one_task_writes_to_the_shared_database(fault_cluster):
    assert run(fault_cluster, "shared.sbatch", "0").state == "COMPLETED"
    assert recorded(fault_cluster) == ["0"]


@scenario.reproduces("sqlite-locked")
def test_a_task_on_another_node_finds_it_locked_and_its_result_is_lost(fault_cluster):
    slow, other = run(fault_cluster, "shared.sbatch", "0-1").tasks

    assert (slow.state, other.state) == ("COMPLETED", "FAILED")
    assert "database is locked" in other.output
    assert recorded(fault_cluster) == ["0"]


@scenario.mitigation("sqlite-locked")
def test_giving_each_task_a_database_on_its_local_disk(fault_cluster):
    assert run(fault_cluster, "one_each.sbatch", "0-1").state == "COMPLETED"
    assert recorded(fault_cluster) == ["0", "1"]
