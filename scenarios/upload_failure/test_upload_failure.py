import pytest

from slurmfault import faults, scenario, when

RESULT = '{"total": 55}'
NO_ROUTE = faults.NetworkPartition(peers=["login"], filesystem=False, reject=True)
LAST_STEP = when.output("step 10 done")


@pytest.fixture(autouse=True)
def collector(fault_cluster):
    fault_cluster.upload("collector.py", "upload.py", "train.py")
    fault_cluster.upload("direct.sbatch", "save_first.sbatch")
    assert fault_cluster.run("python3 collector.py > collector.log 2>&1").returncode == 0


@scenario.control("no-internet")
def test_with_the_network_up_the_result_arrives(fault_cluster):
    job = fault_cluster.sbatch("direct.sbatch", args=["upload"]).wait(timeout=60)

    assert job.state == "COMPLETED"
    assert fault_cluster.read_text("received.json") == RESULT


@scenario.reproduces("no-internet")
def test_a_failed_upload_loses_all_the_finished_steps(fault_cluster):
    fault_cluster.inject(NO_ROUTE, LAST_STEP)

    job = fault_cluster.sbatch("direct.sbatch", args=["upload"]).wait(timeout=60)

    assert job.state == "FAILED"
    assert "step 10 done" in job.output
    assert "No route to host" in job.output
    assert fault_cluster.run("ls *.json").stdout == ""


@scenario.non_fix("no-internet")
def test_retrying_at_once_does_not_outlast_the_outage(fault_cluster):
    fault_cluster.inject(NO_ROUTE, LAST_STEP)

    job = fault_cluster.sbatch("direct.sbatch", args=["retry-at-once"]).wait(timeout=60)

    assert job.state == "FAILED"
    assert "upload 2 failed" in job.output
    assert fault_cluster.run("ls *.json").stdout == ""


@scenario.mitigation("no-internet")
def test_retrying_with_a_growing_pause_outlasts_a_short_outage(fault_cluster):
    fault_cluster.inject(NO_ROUTE, LAST_STEP, until=when.output("upload 3 failed"))

    job = fault_cluster.sbatch("save_first.sbatch").wait(timeout=60)

    assert job.state == "COMPLETED"
    assert "upload 3 failed" in job.output
    assert fault_cluster.read_text("received.json") == RESULT


@scenario.mitigation
def test_a_saved_result_can_be_sent_from_another_host(fault_cluster):
    fault_cluster.inject(NO_ROUTE, LAST_STEP)
    fault_cluster.sbatch("save_first.sbatch").wait_for(output="upload 1 failed", timeout=60)

    sent = fault_cluster.run("python3 upload.py result.json")

    assert sent.returncode == 0
    assert fault_cluster.read_text("received.json") == RESULT
