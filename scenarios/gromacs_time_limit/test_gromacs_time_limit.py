import re

import pytest

from slurmfault import faults, scenario, when

pytestmark = [pytest.mark.heavy, pytest.mark.slurmfault_site(conda=["gromacs=2026.3=nompi_h*"])]


def run_out_of_time(cluster, script, *args):
    cluster.upload("prepare.sh", script)
    cluster.inject(faults.TimeLimit(time_to_act=10), when.file_op("rename", "md_step*.cpt", nth=2))
    # The clock stops at a job's warning on its way to the limit. A shell ignores this one.
    options = ["--signal=B:URG@120"] * (script == "chained.sbatch")
    return cluster.sbatch(script, *options, args=args).wait(timeout=300)


def first_step(job):
    continued = re.search(r"continuing from step (\d+)", job.output)
    return int(continued[1]) if continued else 0


@scenario.reproduces("time-limit")
def test_a_run_that_timed_out_starts_over_when_it_is_submitted_again(fault_cluster):
    first = run_out_of_time(fault_cluster, "plain.sbatch")
    assert fault_cluster.run("test -s md.cpt").returncode == 0

    second = fault_cluster.sbatch("plain.sbatch").wait(timeout=300)

    assert (first.state, second.state) == ("TIMEOUT", "COMPLETED")
    assert "I just backed up md.log" in second.output
    assert first_step(second) == 0


@scenario.non_fix("time-limit")
def test_cpi_alone_does_not_run_the_job_again(fault_cluster):
    job = run_out_of_time(fault_cluster, "plain.sbatch", "-cpi", "md.cpt")

    assert [attempt.state for attempt in job.attempts] == ["TIMEOUT"]
    assert fault_cluster.run("test -e md.gro").returncode == 1


@scenario.mitigation("time-limit")
def test_with_maxh_and_cpi_a_successor_finishes_the_same_trajectory(fault_cluster):
    first = run_out_of_time(fault_cluster, "chained.sbatch")
    second = fault_cluster.jobs()[1].wait(timeout=300)
    chained = fault_cluster.read_text("md.gro")
    fault_cluster.run("rm md.*")
    fault_cluster.sbatch("chained.sbatch").wait(timeout=300)

    assert (first.state, second.state) == ("COMPLETED", "COMPLETED")
    assert "Run time exceeded" in first.output
    assert first_step(second) > 0
    assert chained == fault_cluster.read_text("md.gro")
