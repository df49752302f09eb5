"""Clusters start within their bounds, and end without leaving anything."""

import tracemalloc

import pytest

from slurmfault import Cluster, FaultNeverFired, HostError, Site, SlurmfaultError, faults, when
from slurmfault._cluster import boot
from slurmfault._hosts import engine, inventory
from slurmfault._hosts.containers import Containers

pytestmark = pytest.mark.engine


@pytest.fixture
def client():
    return engine.connect()


def containers(client, name):
    return client.containers.list(filters={"label": f"slurmfault={name}"}, ignore_removed=True)


def exists(client, name):
    return name in [found.name for found in inventory.clusters(client)]


def test_hosts_are_confined(fault_cluster, client):
    for container in containers(client, fault_cluster._instance.name):
        settings = container.attrs["HostConfig"]
        assert not any(settings[key] for key in ("Privileged", "PortBindings", "Binds"))
        assert {mount["Type"] for mount in container.attrs["Mounts"]} <= {"volume", "tmpfs"}
        assert "label=disable" in settings["SecurityOpt"], "or SELinux forbids Slurm its cgroups"
        assert settings["Memory"] == settings["MemorySwap"] > 0
        assert container.attrs["Config"]["NetworkDisabled"]
    # An address of the cluster's own subnet that no host has; all others meet the same rule.
    assert "Network is unreachable" in fault_cluster.run(": > /dev/tcp/198.18.9.9/9").stderr


def test_a_failed_start_shows_the_daemons_words_and_leaves_nothing(client, monkeypatch):
    names = []
    remove = Containers.remove
    monkeypatch.setattr(Containers, "remove", lambda self: (names.append(self.name), remove(self)))

    with pytest.raises(SlurmfaultError, match=r"(?s)slurmctld.*NoSuchKey"):
        Cluster(Site(config={"NoSuchKey": 1})).__enter__()

    (name,) = names
    assert not exists(client, name)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"Devices": []}, "modprobe -a fuse"),
        ({"CapAdd": ["NET_ADMIN"]}, "grants SYS_ADMIN"),
        # Without this, the kernel refuses the same requests as it does without the modules.
        ({"CapAdd": ["SYS_ADMIN"]}, "modprobe -a fuse veth bridge nf_tables"),
        ({"Devices": [{"PathOnHost": "/dev/fuse-gone"}]}, "has no /dev/fuse"),
    ],
    ids=["no-fuse", "no-sys-admin", "no-firewall", "no-device-on-the-host"],
)
def test_a_host_that_lacks_something_gets_the_remedy(monkeypatch, change, words):
    usual = Containers._host_config
    monkeypatch.setattr(Containers, "_host_config", lambda *arguments: usual(*arguments) | change)

    with pytest.raises(HostError, match=words):
        Cluster(Site(nodes=1)).__enter__()


def test_without_pytest_jobs_outlive_the_cluster_and_faults_are_verified(client, fault_cluster):
    with Cluster(Site(nodes=1, accounting=False)) as cluster:
        name = cluster._instance.name
        cluster.write_text("job.sh", "#!/bin/sh\necho hello")
        job = cluster.sbatch("job.sh").wait(timeout=60)
        assert (fault_cluster.jobs(), fault_cluster.run("ls").stdout) == ([], "")
    assert (job.state, job.output, job.attempts[0].output) == ("COMPLETED", "hello\n", "hello\n")
    assert not exists(client, name)

    with pytest.raises(FaultNeverFired), cluster:
        cluster.inject(faults.Preempt(), when.output("never"))


def test_a_fork_bomb_stops_at_the_limit(fault_cluster):
    fault_cluster.write_text(
        "bomb.c",
        "#include <stdio.h>\n#include <unistd.h>\n"
        'int main() { while (fork() >= 0); perror("fork"); pause(); }',
    )
    fault_cluster.write_text(
        "job.sh", "#!/bin/sh\ngcc -static bomb.c -o /tmp/bomb && exec /tmp/bomb"
    )

    job = fault_cluster.sbatch("job.sh").wait_for(output="fork: Resource temporarily unavailable")

    processes = fault_cluster._instance.session.hosts[job.attempts[0].nodes[0]].run(
        ["pgrep", "-c", "bomb"]
    )
    assert 1000 < int(processes.stdout) <= 3000


def test_local_scratch_is_bounded(fault_cluster):
    result = fault_cluster.run(
        "cat /dev/zero > /tmp/x; stat -c %s /tmp/x; touch /x /var/x", on="c1"
    )

    assert int(result.stdout) <= 2**30
    assert result.stderr.count("Permission denied") == 2


def test_a_job_fills_the_shared_disk_and_the_next_test_has_room(monkeypatch):
    monkeypatch.setenv("SLURMFAULT_SLOWDOWN", "5")  # or a slow reset ends in a new cluster
    monkeypatch.setattr(boot, "SHARED_CAPACITY", 256 << 20)
    with Cluster(Site(nodes=1, accounting=False)) as cluster:
        for _ in range(2):
            job = cluster.run("srun dd if=/dev/zero of=big bs=1M count=1024; stat -c %s big")

            assert "No space left on device" in job.stderr
            assert 200 << 20 < int(job.stdout) <= 272 << 20
            assert cluster._instance.reset()
            assert cluster.run("ls").stdout == ""


def test_a_gigabyte_of_output_does_not_reach_pytests_memory(fault_cluster):
    gigabyte = "yes $(printf %0999d 0) | dd bs=1M count=1024 iflag=fullblock status=none"
    flood = f"echo first; {gigabyte}; echo last"
    fault_cluster.write_text("job.sh", f"#!/bin/sh\n{flood}")
    job = fault_cluster.sbatch("job.sh").wait(timeout=300)

    tracemalloc.start()
    try:
        for read in (lambda: job, lambda: job.attempts[0]):
            output = read().output
            assert (output[:5], output[-5:]) == ("first", "last\n")
        assert fault_cluster.run(flood, timeout=300).stdout.endswith("last\n")
        assert tracemalloc.get_traced_memory()[1] < 150 * 2**20
    finally:
        tracemalloc.stop()


def test_a_reset_and_a_lost_node_leave_no_ipc_object_and_no_fair_share_usage(monkeypatch):
    monkeypatch.setenv("SLURMFAULT_SLOWDOWN", "5")  # or a slow reset ends in a new cluster
    make = "ipcmk -M 1000 && ipcmk -S 1 && ipcmk -Q && touch /dev/mqueue/q"
    look = "ipcs | grep user; ls /dev/mqueue"
    usage = "scontrol show assoc_mgr | grep -oP 'UsageRaw(/Norm/Efctv)?=\\K[0-9]+' | sort -u"
    with Cluster(Site(nodes=1, config={"PriorityType": "priority/multifactor"})) as cluster:
        assert cluster.run(f"{make} && srun -c40 sleep 1.5").returncode == 0
        cluster.jobs()[0].wait()
        assert cluster.run(usage).stdout != "0\n"

        assert cluster._instance.reset()

        assert cluster.run(f"{look}; {usage}").stdout == "0\n"
        assert cluster.run(make, on="c1").returncode == 0
        cluster.inject(faults.NodeLoss("c1")).heal()
        assert cluster.run(look, on="c1").stdout == ""


def test_a_cluster_with_a_suspended_job_is_removed(client):
    with Cluster() as cluster:
        name = cluster._instance.name
        cluster.write_text("job.sh", "#!/bin/sh\necho up; sleep 600\n")
        job = cluster.sbatch("job.sh").wait_for(output="up")
        cluster.run(f"scontrol suspend {job.id}", user="root")
        frozen = "grep -rqsx -e FROZEN -e 'frozen 1' --include={*.state,*.events} /sys/fs/cgroup"
        stopped = "pgrep -r T sleep"  # where Slurm uses no cgroups
        cluster.run(f"until {frozen} || {stopped}; do sleep 0.1; done", on=job.attempts[0].nodes[0])

    assert not exists(client, name)
