"""A wait for something that hangs ends, and names it."""

import socket
from types import SimpleNamespace

import pytest
from filelock import FileLock

from slurmfault import HostError
from slurmfault._hosts import attached, engine, locks
from slurmfault._hosts.host import AgentError, Host
from slurmfault._protocol.requests import Unpack


def test_an_agent_that_takes_no_request(monkeypatch):
    monkeypatch.setattr(attached, "PATIENCE", 0.01)
    ours, deaf = socket.socketpair()
    client = SimpleNamespace(api=SimpleNamespace(attach_socket=lambda *_, **__: ours))
    host = Host("c1", attached.Attached(client, "-"), lambda *_: None)

    with ours, deaf, pytest.raises(AgentError, match="took no request for"):
        host.call(Unpack("/", bytes(16 << 20), "user"))


def test_a_lock_that_another_run_never_lets_go(monkeypatch, tmp_path):
    monkeypatch.setattr(locks, "SLOW_STEP", 0.01)
    path = tmp_path / "lock"

    with FileLock(path), pytest.raises(HostError, match="another run that is building"):
        locks.exclusively(path, "building").__enter__()


def test_an_engine_that_never_answers_a_pull(monkeypatch):
    monkeypatch.setattr(engine, "SLOW_STEP", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = engine.Client(f"tcp://127.0.0.1:{silent.getsockname()[1]}", version="1.41")
        engine._bound_silence(client.api)
        client.api.trust_env = False

        with pytest.raises(OSError, match="timed out"):
            client.api.pull("debian", auth_config={})
