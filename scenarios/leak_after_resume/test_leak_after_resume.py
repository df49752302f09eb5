import re
from pathlib import Path

import pytest

from slurmfault import faults, scenario, when

HERE = Path(__file__).parent
ALL = 24
FIT = 14  # batches of 40 MiB, beside Python, in --mem=590M

pytestmark = pytest.mark.slurmfault_needs("memory")
both_versions_installed = pytest.mark.slurmfault_site(
    modules={
        f"runstats/{version}": {"pip": [str(HERE / f"runstats-{version}")]}
        for version in ("1.0", "2.0")
    }
)


def train(cluster, way="plain", *, version="2.0"):
    """Run with that version's one file beside the program, which needs no installing."""
    cluster.upload("train.py", "train.sbatch", f"runstats-{version}/runstats.py")
    return cluster.sbatch("train.sbatch", args=[way]).wait(timeout=120)


def train_with_module(cluster, module):
    cluster.upload("train.py", "train.sbatch")
    return cluster.sbatch("train.sbatch", args=["plain", module]).wait(timeout=120)


def iterations(run):
    """The first and the last that a job or an attempt finished."""
    numbers = re.findall(r"iteration (\d+) done", run.output)
    return int(numbers[0]), int(numbers[-1])


@scenario.control("host-oom")
def test_with_the_authors_version_it_fits(fault_cluster):
    job = train(fault_cluster, version="1.0")

    assert (job.state, iterations(job)) == ("COMPLETED", (1, ALL))


@scenario.reproduces("host-oom")
def test_it_dies_after_exactly_14_iterations(fault_cluster):
    job = train(fault_cluster)

    assert (job.state, iterations(job)) == ("OUT_OF_MEMORY", (1, FIT))


@scenario.reproduces("host-oom", "preempted")
def test_resumed_after_5_it_dies_after_19(fault_cluster):
    fault_cluster.inject(faults.Preempt(), when.output("iteration 5 done"))

    first, second = train(fault_cluster).attempts

    assert (first.state, iterations(first)) == ("PREEMPTED", (1, 5))
    assert (second.state, iterations(second)) == ("OUT_OF_MEMORY", (6, 5 + FIT))


@scenario.non_fix("host-oom")
def test_collecting_garbage_frees_nothing_that_is_still_referenced(fault_cluster):
    job = train(fault_cluster, "collect")

    assert (job.state, iterations(job)) == ("OUT_OF_MEMORY", (1, FIT))


@scenario.mitigation("host-oom")
def test_dropping_the_reference_ends_the_leak(fault_cluster):
    job = train(fault_cluster, "new-meter")

    assert (job.state, iterations(job)) == ("COMPLETED", (1, ALL))


@scenario.reproduces("host-oom")
@pytest.mark.third_party
@both_versions_installed
def test_unpinned_the_site_gives_its_newest_version(fault_cluster):
    job = train_with_module(fault_cluster, "runstats")

    assert (job.state, iterations(job)) == ("OUT_OF_MEMORY", (1, FIT))


@scenario.mitigation("host-oom")
@pytest.mark.third_party
@both_versions_installed
def test_pinning_the_authors_version(fault_cluster):
    job = train_with_module(fault_cluster, "runstats/1.0")

    assert (job.state, iterations(job)) == ("COMPLETED", (1, ALL))
