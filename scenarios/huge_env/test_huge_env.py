import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slurmfault import scenario


@pytest.fixture
def cluster(fault_cluster):
    fault_cluster.upload("count.py", "count.sbatch", "exports.sbatch", "submit_crowded.py")
    fault_cluster.upload("launcher.py", "launcher.sbatch", "boundary.py")
    return fault_cluster


def submit_crowded(cluster, *options):
    submitted = cluster.run(f"python3 submit_crowded.py {shlex.join(options)} count.sbatch")
    assert submitted.returncode == 0
    (job,) = cluster.jobs()
    return job.wait(timeout=60)


@scenario.control("exec-e2big")
def test_a_variable_under_128_kib_is_fine(cluster):
    job = cluster.sbatch("exports.sbatch", args=["1", "130000"]).wait(timeout=60)

    assert job.state == "COMPLETED"
    assert "read 130000 bytes" in job.output


@scenario.reproduces("exec-e2big")
@pytest.mark.parametrize(
    ("variables", "size"), [("1", "140000"), ("70", "100000")], ids=["one-variable", "total"]
)
def test_exporting_too_much_breaks_the_next_command(cluster, variables, size):
    job = cluster.sbatch("exports.sbatch", args=[variables, size]).wait(timeout=60)

    assert (job.state, job.exit_code) == ("FAILED", 126)
    assert "python3: Argument list too long" in job.output


@scenario.reproduces
def test_one_huge_variable_stops_the_launch_or_is_dropped(cluster):
    if cluster.slurm == "23.11":
        pytest.skip("needs sbatch --export-file, which 23.11 lacks")
    cluster.write_text("environment", f"PATH=/usr/bin\0SETTINGS_0={'x' * 140_000}\0")

    job = cluster.sbatch("count.sbatch", "--export-file=environment").wait(timeout=60)

    if cluster.slurm >= "26.05":  # the script starts without the variable, and Slurm says nothing
        assert (job.state, job.exit_code) == ("FAILED", 1)
        assert "'NoneType' has no len()" in job.output
    else:
        assert (job.state, job.exit_code) == ("FAILED", 7)
        assert "exec-e2big" in job.signatures
        assert "execve(): " in job.output


@scenario.reproduces("exec-e2big")
def test_an_environment_that_sbatch_could_carry_is_too_large_with_slurms_additions(cluster):
    job = submit_crowded(cluster)

    assert (job.state, job.exit_code) == ("FAILED", 7)
    assert "execve(): " in job.output


@scenario.reproduces("exec-e2big")
def test_a_huge_environment_breaks_subprocess_but_not_open(cluster):
    job = cluster.sbatch("launcher.sbatch", args=["shell"]).wait(timeout=60)

    assert cluster.read_text("checkpoint.txt") == "saved"
    assert "OSError: [Errno 7] Argument list too long: '/bin/sh'" in job.output
    assert "filesystem-e2big" not in job.signatures


@scenario.reproduces
def test_env_size_agrees_with_the_kernel_to_the_byte(cluster):
    texts = st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=5)

    @settings(max_examples=20, deadline=None, derandomize=True, database=None)
    @given(st.sampled_from(["total", "longest"]), st.integers(1024, 32768), texts, texts)
    def check(limit, stack_kib, arguments, values):
        case = {"limit": limit, "stack_kib": stack_kib, "arguments": arguments, "values": values}
        result = cluster.run(f"python3 boundary.py {shlex.quote(json.dumps(case))}", on="c1")
        assert json.loads(result.stdout) == {
            "at_limit": [True, "runs"],
            "one_more": [False, "E2BIG"],
        }

    check()


@scenario.non_fix("exec-e2big")
def test_shell_false_does_not_help(cluster):
    job = cluster.sbatch("launcher.sbatch", args=["no-shell"]).wait(timeout=60)

    assert job.state == "FAILED"
    assert "OSError: [Errno 7] Argument list too long: 'python3'" in job.output


@scenario.mitigation("exec-e2big")
def test_the_value_travels_in_a_file(cluster):
    job = cluster.sbatch("launcher.sbatch", args=["file"]).wait(timeout=60)

    assert job.state == "COMPLETED"
    assert "read 140000 bytes" in job.output


@scenario.mitigation("exec-e2big")
def test_an_export_list_leaves_the_clutter_behind(cluster):
    job = submit_crowded(cluster, "--export=SETTINGS_0")

    assert job.state == "COMPLETED"
    assert "read 1000 bytes" in job.output
