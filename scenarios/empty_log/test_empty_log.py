import pytest

from slurmfault import faults, scenario, when

BEFORE_THE_DATA = "building the model\nloading the data\n"


def run(cluster, command, *, killed=True):
    cluster.upload("train.py", "train.sbatch")
    cluster.write_text("data.txt", "a\nb\nc\n")
    if killed:
        cluster.inject(faults.Kill(process="train.py"), when.file_op("open", "data.txt"))
    return cluster.sbatch("train.sbatch", args=command.split()).wait(timeout=60)


@scenario.control
def test_a_program_that_exits_writes_out_its_buffer(fault_cluster):
    job = run(fault_cluster, "python3 train.py", killed=False)

    assert (job.state, job.output) == ("COMPLETED", BEFORE_THE_DATA + "trained on 3 records\n")


@scenario.reproduces
def test_a_killed_program_leaves_an_empty_log(fault_cluster):
    job = run(fault_cluster, "python3 train.py")

    assert (job.state, job.exit_code) == ("FAILED", 137)
    assert job.output == ""


@scenario.non_fix
def test_flushing_at_exit_does_not_help(fault_cluster):
    job = run(fault_cluster, "python3 train.py --flush-at-exit")

    assert (job.exit_code, job.output) == (137, "")


@scenario.non_fix
def test_stdbuf_does_not_reach_pythons_buffer(fault_cluster):
    job = run(fault_cluster, "stdbuf -oL python3 train.py")

    assert (job.exit_code, job.output) == (137, "")


@scenario.mitigation
@pytest.mark.parametrize("python", ["python3 -u", "env PYTHONUNBUFFERED=1 python3"])
def test_unbuffered_output_shows_how_far_it_got(fault_cluster, python):
    job = run(fault_cluster, f"{python} train.py")

    assert (job.exit_code, job.output) == (137, BEFORE_THE_DATA)
