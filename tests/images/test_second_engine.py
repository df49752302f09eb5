"""What needs an engine that no other test is using."""

import asyncio
import contextlib
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncssh
import pytest
import trustme

from slurmfault import Cluster, HostError, Site
from slurmfault._hosts import engine, images
from slurmfault._site import releases
from slurmfault._site.image import Image

SCRIPT = Path(__file__).parents[2] / "scripts/private-engine.sh"

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("dockerd", path=f"{os.defpath}:/usr/sbin"),
    reason="starting a second engine needs root and dockerd",
)


def slurmfault(*words):
    return subprocess.check_output([sys.executable, "-m", "slurmfault", *words], text=True)


def write_certificates(folder, authority, name):
    folder.mkdir()
    issued = authority.issue_cert(name)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    write_certificates(folder / "server", authority, "127.0.0.1")
    write_certificates(folder / "client", authority, "client")
    write_certificates(folder / "stranger", trustme.CA(), "client")
    return folder


@pytest.fixture(scope="module")
def tls_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture(scope="module")
def address(client, tmp_path_factory, certificates, tls_address):
    """A second engine that has the cluster's image. It also listens at `tls_address`."""
    folder, server = tmp_path_factory.mktemp("engine"), certificates / "server"
    tag = images.ensure(client, Image(releases.choose(None)))
    options = (
        f"--host={tls_address} --tlsverify --tlscacert={server}/ca.pem "
        f"--tlscert={server}/cert.pem --tlskey={server}/key.pem"
    )
    with subprocess.Popen(
        [SCRIPT, folder, "sh", "-c", "echo $DOCKER_HOST; cat"],
        env={**os.environ, "DOCKERD_OPTIONS": options},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        address = holder.stdout.readline().decode().strip()
        engine.Client(address, timeout=600).images.load(client.api.get_image(tag))
        yield address
    shutil.rmtree(folder)


@pytest.fixture
def over_ssh(address, tmp_path, monkeypatch):
    """Point DOCKER_HOST at an SSH server on loopback, which leads to the second engine."""

    async def copy(reader, writer):
        with contextlib.suppress(OSError, asyncssh.Error):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
            writer.write_eof()

    async def serve(session):
        assert session.command == "docker system dial-stdio"
        # What that command does: it joins its standard streams to the engine's socket.
        reader, writer = await asyncio.open_unix_connection(address.removeprefix("unix://"))
        await asyncio.gather(copy(session.stdin, writer), copy(reader, session.stdout))
        writer.close()
        session.exit(0)

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            server_host_keys=[key],
            authorized_client_keys=asyncssh.import_authorized_keys(public),
            process_factory=serve,
            encoding=None,
        )

    key = asyncssh.generate_private_key("ssh-ed25519")
    public = key.export_public_key().decode()
    key.write_private_key(tmp_path / "key")
    (tmp_path / "key").chmod(0o600)
    (tmp_path / "known").write_text(f"engine {public}")
    # ssh finds its configuration by the password file, not by HOME.
    options = f"-F none -oHostKeyAlias=engine -oUserKnownHostsFile={tmp_path}/known"
    options += f" -oIdentitiesOnly=yes -i {tmp_path}/key"
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} {options} "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    monkeypatch.setenv("DOCKER_HOST", f"ssh://someone@127.0.0.1:{server.get_port()}")
    yield
    loop.call_soon_threadsafe(server.close)


@pytest.fixture
def by_tls_context(address, tls_address, certificates, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    files = ",".join(f"{name}={certificates}/client/{name}.pem" for name in ("ca", "cert", "key"))
    for words in (["create", "far", f"--docker=host={tls_address},{files}"], ["use", "far"]):
        subprocess.run(["docker", "context", *words], check=True, capture_output=True)


@pytest.fixture
def by_tls_variables(address, tls_address, certificates, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", tls_address)
    monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
    monkeypatch.setenv("DOCKER_CERT_PATH", str(certificates / "client"))


@pytest.mark.engine
@pytest.mark.parametrize("way", ["over_ssh", "by_tls_context"])
def test_a_cluster_runs_on_a_remote_engine(address, way, request):
    request.getfixturevalue(way)
    text = os.urandom(1 << 20).hex()

    def round_trip(number):
        cluster.write_text(f"file{number}", text)
        return cluster.read_text(f"file{number}")

    with Cluster(Site(nodes=1)) as cluster, ThreadPoolExecutor(4) as pool:
        assert len(engine.Client(address).containers.list()) == 3
        assert cluster.run("srun hostname").stdout == "c1\n"
        # One stream carries data both ways at once.
        assert all(copy == text for copy in pool.map(round_trip, range(8)))

    assert engine.Client(address).containers.list(all=True) == []


@pytest.mark.engine
def test_a_cluster_stays_up_after_the_command_that_started_it_over_tls(by_tls_variables):
    slurmfault("up", "--nodes", "1")
    try:
        assert slurmfault("shell", "-c", "srun hostname") == "c1\n"
    finally:
        slurmfault("down")


@pytest.mark.engine
def test_a_server_with_another_certificate_is_refused(by_tls_variables, certificates, monkeypatch):
    monkeypatch.setenv("DOCKER_CERT_PATH", str(certificates / "stranger"))

    with pytest.raises(HostError, match=r"(?s)certificate verify failed.*certificates in .*ger\."):
        engine.connect()


@pytest.mark.engine
def test_a_failed_login_gives_the_words_of_ssh(over_ssh, tmp_path):
    asyncssh.generate_private_key("ssh-ed25519").write_private_key(tmp_path / "key")

    with pytest.raises(HostError, match=r"(?s)at ssh://someone.*Permission denied \(publickey"):
        engine.connect()


def test_an_unknown_context_is_not_taken_for_the_default(monkeypatch):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONTEXT", "nosuch")

    with pytest.raises(HostError, match="DOCKER_CONTEXT is 'nosuch'"):
        engine.connect()


@pytest.mark.engine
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
