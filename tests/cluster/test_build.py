"""A build that cannot finish says why, and leaves no container and no image."""

import contextlib
import secrets
import subprocess
import sys

import pytest
from docker.errors import NotFound

from slurmfault import HostError
from slurmfault._hosts import base_image, engine, images
from slurmfault._site import releases

BUILDS_FOR_EVER = """
import io, signal, sys
from docker.utils import mkbuildcontext
from slurmfault import _cli
from slurmfault._hosts import images
dockerfile = f"FROM {sys.argv[1]}\\nRUN echo Need to get $(hostname); sleep 600 # {sys.argv[2]}"
images._context = lambda: mkbuildcontext(io.BytesIO(dockerfile.encode())).read()
images.tag = lambda slurm: f"slurmfault:{sys.argv[2]}"
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background run inherits it ignored
sys.exit(_cli.main(["build"]))
"""


@pytest.fixture
def client():
    return engine.connect()


def containers_that_run(client, text):
    return [each for each in client.api.containers(all=True) if text in each["Command"]]


def test_another_slurm_than_the_one_asked_for_is_refused(client, monkeypatch):
    slurm = releases.choose(None)
    images.ensure(client, slurm)
    monkeypatch.setitem(releases.RELEASES, "19.05", releases.RELEASES[slurm])

    with pytest.raises(HostError, match=rf"(?s)offers Slurm {slurm}.*not 19\.05.*another version"):
        images.ensure(client, "19.05")

    assert not images.is_built(client, "19.05")


@pytest.mark.parametrize(("ending", "status"), [(2, 130), (9, -9)], ids=["ctrl-c", "kill"])
def test_a_build_ends_with_its_owner(client, tmp_path, monkeypatch, ending, status):
    base, name = images.ensure(client, releases.choose(None)), secrets.token_hex(6)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # for a lock of its own
    command = [sys.executable, "-c", BUILDS_FOR_EVER, base, name]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as owner:
        try:
            next(line for line in owner.stderr if line.startswith("slurmfault: Need to get"))
            (step,) = containers_that_run(client, name)
        finally:
            owner.send_signal(ending)

    assert owner.returncode == status
    with contextlib.suppress(NotFound):
        client.api.wait(step, condition="removed", timeout=60)
    assert containers_that_run(client, name) == []
    assert client.api.images(f"slurmfault:{name}") == []


def test_a_failed_bootstrap_leaves_no_image(client, monkeypatch):
    def refuse(*_):
        raise engine.APIError("no registry")

    monkeypatch.setattr("docker.models.images.ImageCollection.pull", refuse)
    monkeypatch.setattr(base_image, "_mmdebstrap", lambda progress: "false")

    with pytest.raises(HostError, match="Bootstrapping Debian nosuch failed"):
        base_image.ensure(client, "nosuch", print)

    assert client.api.images(f"{base_image.REPOSITORY}:nosuch") == []


def test_an_expired_index_names_the_setting():
    error = base_image.failure("Building", "E: Release file for x is expired (invalid since 9d).")

    assert "SLURMFAULT_ACCEPT_EXPIRED_INDEX=1" in str(error)
