"""DiskFull counts the space that is in use, not the bytes that were ever written."""

import pytest

from slurmfault import faults

WRITE = "head -c {} /dev/zero > {}"


@pytest.fixture
def fits(fault_cluster):
    def fits(size, name="new"):
        result = fault_cluster.run(WRITE.format(size, name), on="c1")
        assert result.returncode == 0 or "No space left on device" in result.stderr
        return result.returncode == 0

    return fits


@pytest.mark.parametrize(
    ("freeing", "freed"),
    [
        ("rm old", 3000),
        (": > old", 3000),
        ("truncate -s 1000 old", 2000),
        ("mv empty old", 3000),
        ("rmdir folder", 4096),
        ("ln old link; rm old", 0),
        ("ln old link; rm old link", 3000),
        ("mv old renamed", 0),
    ],
)
def test_exactly_what_another_host_frees_can_be_used(fault_cluster, fits, freeing, freed):
    fault_cluster.run(f"mkdir folder; touch empty; {WRITE.format(3000, 'old')}")
    fault_cluster.inject(faults.DiskFull(node="c1"))
    assert not fits(1)

    assert fault_cluster.run(freeing).returncode == 0

    assert (fits(freed), fits(1, "more")) == (True, False)


def test_a_deleted_file_keeps_its_space_while_it_is_open(fault_cluster):
    fault_cluster.run(WRITE.format(3000, "old"))
    fault_cluster.inject(faults.DiskFull())
    attempt = f"{WRITE.format(3000, 'new')}; echo $?"

    result = fault_cluster.run(f"exec 3< old; rm old; {attempt}; exec 3<&-; {attempt}")

    assert result.stdout.split() == ["1", "0"]


def test_a_job_that_deletes_its_old_checkpoints_never_runs_out(fault_cluster, script):
    full = fault_cluster.inject(faults.DiskFull(free_bytes=2000), required=False)
    header = "echo x | dd of=$n conv=notrunc status=none"

    job = script(
        f"set -e; for n in {{1..9}}; do {WRITE.format(990, '$n')}; {header}; rm -f $((n - 1)); done"
    )

    assert (job.wait(timeout=60).state, full.hits) == ("COMPLETED", 0)


def test_files_outside_its_path_free_nothing(fault_cluster, fits):
    fault_cluster.run(WRITE.format(3000, "~/other"))
    fault_cluster.inject(faults.DiskFull(path="/shared/work/**"))

    fault_cluster.run("rm ~/other")

    assert not fits(1)
