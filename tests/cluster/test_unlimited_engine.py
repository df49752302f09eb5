"""An engine that gives its containers no cgroups, as rootless Podman on cgroup v1, on any host."""

import pytest

from slurmfault import Cluster, Site
from slurmfault._cluster import capabilities

# Bounded, so that a failure of this test harms nobody.
GREEDY = """#!/usr/bin/python3
import signal
taken = [b"x" * 2**20 for _ in range(600)]
signal.pause()
"""
# The four share their pages, which must count once.
FORKS = """#!/usr/bin/python3
import os, time
taken = b"x" * (100 << 20)
if os.fork() and os.fork() and os.fork():
    for _ in range(3):
        assert os.wait()[1] == 0
else:
    time.sleep(0.5)
"""


@pytest.mark.engine
def test_a_runaway_job_is_killed_at_its_hosts_memory(monkeypatch):
    monkeypatch.setattr(capabilities, "cgroup_version", lambda client: 0)
    with Cluster(Site(nodes=1, host_memory_mb=256, accounting=False)) as cluster:
        cluster.write_text("greedy", GREEDY)
        cluster.write_text("forks", FORKS)

        assert cluster.sbatch("forks").wait().state == "COMPLETED"
        assert cluster.sbatch("greedy", "--gpus=1").wait(timeout=60).exit_code == 137
        (incident,) = cluster._instance.session.journal.incidents
    assert "c1 was past Site.host_memory_mb" in incident
