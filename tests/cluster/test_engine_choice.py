"""Which engine is used. `make test-podman` tests a real Podman."""

from unittest.mock import Mock

import pytest

from slurmfault import HostError, UsageError
from slurmfault._hosts import engine, podman


@pytest.fixture(autouse=True)
def no_docker(tmp_path, monkeypatch):
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT", "SLURMFAULT_ENGINE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(engine, "_DOCKER_SOCKET", f"unix://{tmp_path}/none.sock")
    monkeypatch.setattr(podman, "address", podman.address.__wrapped__)


@pytest.fixture
def broken_podman(tmp_path):
    (tmp_path / "podman").write_text("#!/bin/sh\nexit 125\n")
    (tmp_path / "podman").chmod(0o755)


def test_without_an_engine_one_remedy_needs_no_root():
    with pytest.raises(HostError, match="Without root, put Podman 5 on your PATH"):
        engine.connect()


def test_podman_is_tried_where_no_docker_answers(broken_podman):
    with pytest.raises(HostError, match="`podman info` fails"):
        engine.connect()


@pytest.mark.parametrize(
    ("name", "value"), [("DOCKER_HOST", "unix:///none.sock"), ("SLURMFAULT_ENGINE", "docker")]
)
def test_an_engine_that_was_named_is_not_replaced(broken_podman, monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    with pytest.raises(HostError, match="No Docker engine answers"):
        engine.connect()


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [("podman", HostError, "no `podman` on the PATH"), ("lxc", UsageError, "docker or podman")],
)
def test_an_engine_that_is_not_there(monkeypatch, name, error, words):
    monkeypatch.setenv("SLURMFAULT_ENGINE", name)

    with pytest.raises(error, match=words):
        engine.connect()


@pytest.mark.parametrize("setting", ["0", "1"])
def test_ubuntus_restriction_is_named_when_podman_fails(
    broken_podman, tmp_path, monkeypatch, setting
):
    (tmp_path / "setting").write_text(f"{setting}\n")
    monkeypatch.setattr(podman, "_RESTRICTION", tmp_path / "setting")

    with pytest.raises(HostError) as failure:
        engine.connect()

    assert ("AppArmor" in str(failure.value)) == (setting == "1")


def test_podman_4_is_refused():
    client = Mock()
    client.api.get().json.return_value = {"version": {"Version": "4.9.3"}}

    with pytest.raises(HostError, match=r"(?s)Podman 4\.9\.3 is too old.*Podman 5"):
        engine._about_podman(client)


def test_a_stopped_docker_desktop_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/.docker/desktop/docker.sock")

    with pytest.raises(HostError, match="Docker Desktop does not answer"):
        engine.connect()
