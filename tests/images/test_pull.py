"""The base image, where a registry answers."""

import io
import json
import secrets
import tarfile

import pytest

from slurmfault import Cluster, Site
from slurmfault._hosts import base_image, engine, images, layers
from slurmfault._site.image import Image
from slurmfault._site.releases import RELEASES, Release

# As in the official image: these come from the security suite, which no longer has them.
LIKE_THE_OFFICIAL_BULLSEYE = r"""
for package in libc6 libc-bin perl-base; do
    sed -i "/^Package: $package$/,/^Version:/ s/^Version: .*/&9/" /var/lib/dpkg/status
done
sed -i /security/d /etc/apt/sources.list
sed -n '/^deb/ { s/debian bullseye/debian-security bullseye-security/p; q }' \
    /etc/apt/sources.list > /tmp/line
cat /tmp/line >> /etc/apt/sources.list
rm -f /etc/apt/apt.conf.d/99mmdebstrap
"""


@pytest.fixture
def official(client, registry, monkeypatch):
    """Stand in for Debian's repository, and keep what is built apart from the real images."""
    prefix = f"slurmfault-test-{secrets.token_hex(4)}"
    monkeypatch.setattr(base_image, "_OFFICIAL", f"{registry.address}/debian")
    monkeypatch.setattr(base_image, "REPOSITORY", f"{prefix}-base")
    monkeypatch.setattr(images, "REPOSITORY", prefix)
    yield registry
    for image in client.api.images(f"{prefix}*"):
        for name in image["RepoTags"]:
            client.api.remove_image(name)


@pytest.fixture(params=["missing", "failing", "garbled"])
def broken_helper(request, tmp_path, monkeypatch):
    """A Docker configuration whose credential helper does not work."""
    monkeypatch.setenv("DOCKER_HOST", engine._endpoint()[0])
    (tmp_path / "config.json").write_text(json.dumps({"credsStore": request.param}))
    for name, script in {"failing": "echo locked; exit 1", "garbled": "echo Hello"}.items():
        (tmp_path / f"docker-credential-{name}").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / f"docker-credential-{name}").chmod(0o755)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


@pytest.mark.engine
def test_a_broken_credential_helper_stops_neither_pull_nor_build(debian, official, broken_helper):
    filesystem = io.BytesIO()
    with tarfile.open(fileobj=filesystem, mode="w") as archive:
        archive.addfile(tarfile.TarInfo(secrets.token_hex(4)))
    published = official.publish("debian", "tiny-slim", filesystem.getvalue())
    files, command = images._files(), ("-c", "echo $((6 * 7))")
    layer = layers.Layer(name="test", title="building", parent="", files=files, command=command)
    client = engine.connect()

    base = base_image.ensure(client, Release(name="24.11", suite="tiny"))
    built, output = layers.build(client, layer, debian)

    client.api.remove_image(built)
    assert client.images.get(base).id == client.images.get(published).id
    assert "\n42\n" in output


@pytest.fixture
def newer_bullseye(client, derive):
    name = derive(base_image.ensure(client, RELEASES["20.11"]), LIKE_THE_OFFICIAL_BULLSEYE)
    container = client.containers.create(name, "true", network_disabled=True)
    filesystem = b"".join(container.export())
    container.remove()
    return filesystem


@pytest.mark.heavy
def test_slurm_20_11_is_built_on_a_base_with_security_updates(
    client, newer_bullseye, official, capsys
):
    official.publish("debian", "bullseye-slim", newer_bullseye)

    images.ensure(client, Image("20.11"))

    assert "bootstrapping" not in capsys.readouterr().err
    with Cluster(Site(), slurm="20.11") as cluster:
        assert cluster.run("srun -N2 hostname | sort").stdout == "c1\nc2\n"
        assert " 20.11." in cluster.run("sinfo --version").stdout
