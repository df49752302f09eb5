"""A cluster that was reset cannot be told from a new one, except by its job ids."""

import time

import pytest

from slurmfault import Cluster, Site, faults, when
from slurmfault._cluster.cluster import cluster_of
from slurmfault._cluster.instance import Instance
from slurmfault._site import releases

pytestmark = pytest.mark.engine

LOOK = """
squeue -h -t all; sacct -an -S 2020-01-01 -E 2037-01-01; sinfo -hN -o '%N %T %E'
sacctmgr -n show event all_time event=node; sshare -anP -o RawUsage; sdiag | grep 'Jobs submitted'
ls -A . ~ /tmp; pgrep -c 'slurmstepd|srun|sleep'; find /sys/fs/cgroup -name 'job_*'
"""
JOB = "#!/bin/sh\ntouch /tmp/x ~/x; srun sh -c 'echo up; sleep 600'"
TROUBLES = [
    None,
    faults.TimeLimit(),
    faults.NodeLoss(),
    faults.NodeFreeze(),
    faults.NetworkPartition(),
    faults.Outage("slurmctld"),
    faults.Stall("slurmctld"),
    faults.Outage("slurmdbd"),
    faults.Outage("munged"),
]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setenv("SLURMFAULT_SLOWDOWN", "5")  # or a slow reset ends in a new cluster


def look(cluster):
    results = (cluster.run(LOOK, on=host) for host in ("login", "c1", "c2"))
    return [result.stdout + result.stderr for result in results]


def test_nothing_is_left_of_any_trouble():
    with Cluster(Site()) as cluster:
        as_new, ids = look(cluster), []
        for fault in TROUBLES:
            cluster.write_text("job.sh", JOB)
            injection = fault and cluster.inject(fault, when.output("up"))
            job = cluster.sbatch("job.sh", "--time=600")
            injection.wait() if injection else job.wait_for(output="up")
            ids.append(int(job.id))

            assert cluster._instance.reset(), fault

            assert look(cluster) == as_new, fault
            assert abs(int(cluster.run("date +%s", on="c1").stdout) - time.time()) < 600, fault
        assert ids == sorted(set(ids))
        assert cluster.run("srun -N2 touch new && find new -mmin -10").stdout == "new\n"


@pytest.mark.parametrize(("config", "user"), [({}, "root"), ({"Prolog": "/bin/true"}, "user")])
def test_what_root_may_have_changed_takes_a_new_cluster(config, user):
    instance = Instance(Site(nodes=1, config=config), releases.choose(None))
    instance.start()
    try:
        assert cluster_of(instance).run("srun true", user=user).returncode == 0
    finally:
        if was_reset := instance.reset():
            instance.stop()

    assert not was_reset
