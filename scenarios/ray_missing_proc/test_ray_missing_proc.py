"""The mount point of /proc is removed from a root filesystem that a Ray cluster is running in."""

import json

import pytest

from slurmfault import scenario

RAY = ["ray==2.6.3", "click==8.1.8", "setuptools==79.0.1"]
NODES = ("c1", "c2")
MISSING = "FileNotFoundError: [Errno 2] No such file or directory: '/proc/stat'"

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.slurmfault_needs("user-namespaces"),
    pytest.mark.slurmfault_site(conda=["python=3.11"], pip=[*RAY, "psutil==7.0.0"]),
]


def submit(cluster, **env):
    cluster.upload("cases.sbatch", "in_root.sh", "driver.py")
    assert cluster.run("mkdir -p root/proc").returncode == 0
    return cluster.sbatch("cases.sbatch", env=env)


def run_and_remove_proc_after_one_case(cluster, **env):
    for node in NODES:
        cluster.run("touch /tmp/pause", on=node)
    job = submit(cluster, **env).wait_for(output="case 1 done")

    # Outside the job it is an empty directory, so anyone's clean-up can remove it.
    assert cluster.run("rmdir root/proc").returncode == 0
    for node in NODES:  # each drops the mount once it finds the directory gone
        cluster.run("while [ -e root/proc ]; do sleep 0.1; done", on=node)
    for node in NODES:
        cluster.run("rm /tmp/pause", on=node)
    return job.wait(timeout=240)


def answers(cluster):
    """Each saved case's answer, by the node that worked it out."""
    paths = cluster.run("ls results/*").stdout.split()
    cases = [json.loads(cluster.read_text(path)) for path in paths]
    return [{part["node"]: part["answer"] for part in case} for case in cases]


def first_cases(count):
    return [dict.fromkeys(NODES, case**2) for case in range(1, count + 1)]


@scenario.control("missing-proc")
def test_every_case_runs_on_both_nodes(fault_cluster):
    job = submit(fault_cluster).wait()

    assert job.state == "COMPLETED"
    assert answers(fault_cluster) == first_cases(3)


@scenario.reproduces("missing-proc")
def test_new_workers_on_both_nodes_miss_proc_stat(fault_cluster):
    job = run_and_remove_proc_after_one_case(fault_cluster)

    assert job.state == "FAILED"
    assert MISSING in job.output
    for node in NODES:
        workers = fault_cluster.run("cat /tmp/ray/session_latest/logs/raylet.err", on=node).stdout
        assert 'set_scputimes_ntuple("/proc")' in workers
        assert MISSING in workers
        assert fault_cluster.run("test -e /proc/stat", on=node).returncode == 0
    assert answers(fault_cluster) == first_cases(1)


@scenario.mitigation("missing-proc")
def test_a_root_per_job_is_out_of_harms_way(fault_cluster):
    job = run_and_remove_proc_after_one_case(fault_cluster, ROOT_PER_JOB="1")

    assert [attempt.state for attempt in job.attempts] == ["COMPLETED"]
    assert answers(fault_cluster) == first_cases(3)


@scenario.mitigation
def test_a_requeued_job_goes_on_from_its_saved_cases(fault_cluster):
    job = run_and_remove_proc_after_one_case(fault_cluster, REQUEUE_ON_FAILURE="1")

    first, second = job.attempts
    assert (first.state, second.state) == ("REQUEUED", "COMPLETED")
    assert MISSING in first.output
    assert "case 1 was already done" in second.output
    assert answers(fault_cluster) == first_cases(3)


@scenario.non_fix("missing-proc")
@pytest.mark.slurmfault_site(pip=[*RAY, "psutil==5.9.4"])
def test_another_psutil_version_does_not_help(fault_cluster):
    job = run_and_remove_proc_after_one_case(fault_cluster)

    assert job.state == "FAILED"
    assert "ray/thirdparty_files/psutil" in job.output  # Ray prefers a copy of its own
    assert answers(fault_cluster) == first_cases(1)
