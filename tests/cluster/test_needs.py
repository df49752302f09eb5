"""The `slurmfault_needs` mark, on whichever cgroup version this host has."""

import pytest

from slurmfault._cluster import capabilities
from slurmfault._hosts import engine
from slurmfault._site import releases

pytestmark = pytest.mark.engine

SUITE = """
import pytest

@pytest.mark.slurmfault_needs("memory")
def test_is_killed(fault_cluster):
    fault_cluster.write_text("job.sh", "#!/bin/sh\\npython3 -c 'bytearray(b\\"x\\") * 2**28'")
    assert fault_cluster.sbatch("job.sh", "--mem=64M").wait().state == "OUT_OF_MEMORY"

@pytest.mark.slurmfault_needs("memroy")
def test_misspelt(fault_cluster): pass
"""


def test_a_test_runs_where_memory_is_enforced_and_is_skipped_elsewhere(pytester):
    cgroup = int(engine.connect().info()["CgroupVersion"])
    pytester.makepyfile(test_suite=SUITE)

    result = pytester.runpytest_subprocess("-rs")

    assert "Did you mean 'memory'" in result.stdout.str()
    if (releases.choose(None), cgroup) == ("20.11", 2):
        result.assert_outcomes(skipped=1, errors=1)
        result.stdout.fnmatch_lines(["*test_suite.py*needs memory: Slurm 20.11 cannot enforce*"])
    else:
        result.assert_outcomes(passed=1, errors=1)


def test_the_skip_gives_the_reason_and_starts_no_cluster(pytester):
    pytester.makeconftest(
        "from slurmfault._cluster import boot, capabilities\n"
        "capabilities.WHY_MISSING['memory'] = lambda slurm: 'the reason'\n"
        "del boot.start"
    )
    pytester.makepyfile(test_suite=SUITE)

    result = pytester.runpytest_subprocess("-rs", "-k", "killed")

    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(["SKIPPED*test_suite.py*needs memory: the reason"])


def test_user_namespaces_are_missing_exactly_where_a_job_cannot_make_one(fault_cluster):
    tried = fault_cluster.run("srun unshare --map-root-user --mount true")

    why = capabilities.WHY_MISSING["user-namespaces"](fault_cluster.slurm)

    assert (why is None) == (tried.returncode == 0), tried.stderr
