"""What needs an engine that no other test is using."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from slurmfault._hosts import engine, images
from slurmfault._site import releases

SCRIPT = Path(__file__).parents[2] / "scripts/private-engine.sh"

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("dockerd", path=f"{os.defpath}:/usr/sbin"),
    reason="starting a second engine needs root and dockerd",
)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A second engine that has the cluster's image."""
    folder = tmp_path_factory.mktemp("engine")
    first = engine.connect()
    tag = images.ensure(first, releases.choose(None))
    command = [SCRIPT, folder, "sh", "-c", "echo $DOCKER_HOST; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        address = holder.stdout.readline().decode().strip()
        type(first)(address, timeout=600).images.load(first.api.get_image(tag))
        yield address
    shutil.rmtree(folder)


def test_a_worker_uses_it_and_the_commands_start_stop_and_clean_it(address, pytester, monkeypatch):
    client = engine.Client(address)
    monkeypatch.setenv("XDG_CACHE_HOME", str(pytester.path / "cache"))
    pytester.makepyfile(
        f"""
        import docker

        def test_here(fault_cluster):
            assert fault_cluster.run("srun -N2 hostname | sort").stdout == "c1\\nc2\\n"
            assert len(docker.DockerClient({address!r}).containers.list()) == 4
        """
    )
    # xdist splits a worker's description at each double slash.
    worker = f"popen//env:DOCKER_HOST={address.replace('///', '/')}"
    pytester.runpytest_subprocess("--dist=each", f"--tx={worker}").assert_outcomes(passed=1)

    def slurmfault(*words):
        return subprocess.check_output([sys.executable, "-m", "slurmfault", *words], text=True)

    monkeypatch.setenv("DOCKER_HOST", address)
    assert "c[1-3]" in slurmfault("up", "--nodes", "3")
    assert "is up already" in slurmfault("up")
    assert slurmfault("shell", "c3", "-c", "hostname") == "c3\n"
    assert "Removed" in slurmfault("down")
    assert (client.containers.list(all=True), client.volumes.list()) == ([], [])

    (image,) = client.images.list()
    image.tag("slurmfault", "24.11-old")
    client.volumes.create("ours", labels={"slurmfault": "software"})
    client.volumes.create("another-programs")
    assert slurmfault("clean") == "Removed slurmfault:24.11-old.\nRemoved ours.\n"
    slurmfault("clean", "--all")
    assert client.images.list() == []
    assert [volume.name for volume in client.volumes.list()] == ["another-programs"]
