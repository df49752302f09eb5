"""A .sif image runs as the job's user."""

import pytest

from slurmfault import faults, when

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.slurmfault_needs("user-namespaces"),
    pytest.mark.slurmfault_site(conda=["apptainer"]),
]

# The image has a marker of its own, and borrows the host's programs.
BUILD = """
set -e
mkdir -p /tmp/box/{usr,bin,lib,lib64,etc,tmp,proc,sys,dev,shared}
echo inside > /tmp/box/marker
apptainer build box.sif /tmp/box
"""
EXEC = "apptainer --silent exec --bind /usr,/bin,/lib,/lib64,/shared box.sif"


@pytest.fixture
def cluster(fault_cluster):
    built = fault_cluster.run(BUILD)
    assert built.returncode == 0, built.stderr
    return fault_cluster


def test_an_image_runs_in_a_job_and_under_srun(cluster):
    report = "sh -c 'echo $(cat /marker) $(uname -n) $(id -u)'"
    cluster.write_text("job.sh", f"#!/bin/bash\n{EXEC} {report}\nsrun {EXEC} {report} | sort\n")

    job = cluster.sbatch("job.sh", "--nodes=2").wait(timeout=120)

    uid = cluster.run("id -u").stdout.strip()
    assert job.output.splitlines() == [f"inside {host} {uid}" for host in ("c1", "c1", "c2")]
    assert "/proc/sys " in cluster.run("cat /proc/mounts", on="c1").stdout  # still masked


def test_the_time_limit_reaches_it_but_the_moved_clock_does_not(cluster):
    waits = "trap 'date +%s; exit' USR1; date +%s; echo waiting; while :; do sleep 0.1; done"
    cluster.write_text("inside.sh", waits)
    cluster.write_text("job.sh", f"#!/bin/bash\nsrun {EXEC} sh inside.sh\n")
    cluster.inject(faults.TimeLimit(), when.output("waiting"))

    job = cluster.sbatch("job.sh", "--time=600", "--signal=USR1@120").wait(timeout=120)

    start, warned = (int(line) for line in job.output.splitlines() if line.isdigit())
    assert warned - start < 3600
    assert int(cluster.run("date +%s").stdout) - start > 9 * 3600
