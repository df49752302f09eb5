"""A checkpoint fails with "Argument list too long", and the environment is not to blame."""

import re

import pytest

from slurmfault import faults, scenario

pytestmark = [
    pytest.mark.third_party,
    # This submitit does not start on Python 3.9, which comes with Slurm 20.11.
    pytest.mark.slurmfault_site(conda=["python=3.12"], pip=["submitit==1.5.4"]),
]

EVERY_CHECKPOINT = [f"{seed} {step}" for seed in range(3) for step in range(1, 5)]
WITH_LINE = r'with open\(path, "wb"\) as f:\n(?:[ ~^]+\n)?'
BARE_ERROR = re.compile(WITH_LINE + r"OSError: \[Errno 7\] Argument list too long\n")


def third_save_of_one_seed_fails(op):
    # The stars at the ends of the name take in atomic_save's temporary file.
    return faults.FileError("E2BIG", op=op, path="seed_1/*params_*.pkl*", nth=3)


def sweep(cluster, options=""):
    cluster.upload("sweep.py", "training.py", "load_all.py")
    submitted = cluster.run(f"python3 sweep.py {options}")
    assert submitted.returncode == 0, submitted.stderr
    (array,) = cluster.jobs()
    return array.wait().tasks


def checkpoints_that_load(cluster):
    return cluster.run("python3 load_all.py").stdout.splitlines()


@scenario.control("filesystem-e2big")
def test_every_checkpoint_is_saved_on_a_healthy_filesystem(fault_cluster):
    tasks = sweep(fault_cluster)

    assert [task.state for task in tasks] == ["COMPLETED"] * 3
    assert checkpoints_that_load(fault_cluster) == EVERY_CHECKPOINT


@scenario.reproduces("filesystem-e2big")
def test_an_error_at_close_blames_the_with_line_and_names_no_file(fault_cluster):
    fault_cluster.inject(third_save_of_one_seed_fails("close"))

    tasks = sweep(fault_cluster)

    assert [task.state for task in tasks] == ["COMPLETED", "FAILED", "COMPLETED"]
    assert BARE_ERROR.search(tasks[1].output)
    assert "exec-e2big" not in tasks[1].signatures
    good, also_good, bad = re.findall(r"with an environment of (.*)", tasks[1].output)
    assert good == also_good == bad
    assert "1 3" not in checkpoints_that_load(fault_cluster)


@scenario.reproduces("filesystem-e2big")
def test_an_error_at_open_names_the_file(fault_cluster):
    fault_cluster.inject(third_save_of_one_seed_fails("open"))

    failed = sweep(fault_cluster)[1]

    assert failed.state == "FAILED"
    assert "OSError: [Errno 7] Argument list too long: 'seed_1/params_3.pkl'" in failed.output


@scenario.non_fix("filesystem-e2big")
def test_shrinking_the_environment_does_not_help(fault_cluster):
    fault_cluster.inject(third_save_of_one_seed_fails("close"))

    failed = sweep(fault_cluster, "--shrink-environment")[1]

    assert failed.state == "FAILED"
    assert "saving step 3 with an environment of 0 bytes" in failed.output
    assert BARE_ERROR.search(failed.output)


@scenario.mitigation
@pytest.mark.parametrize("op", ["open", "write", "fsync", "close"])
def test_a_retried_atomic_save_keeps_every_checkpoint(fault_cluster, op):
    fault_cluster.inject(third_save_of_one_seed_fails(op))

    tasks = sweep(fault_cluster, "--atomic")

    assert [task.state for task in tasks] == ["COMPLETED"] * 3
    assert checkpoints_that_load(fault_cluster) == EVERY_CHECKPOINT
