import io
import subprocess
import sys
from pathlib import Path

import pytest

from slurmfault._hosts.host import AgentError
from slurmfault._protocol import requests, wire

ROOT = Path(__file__).parents[2]
MISTAKES = """
from slurmfault._hosts.host import Host
from slurmfault._protocol import requests

def use(host: Host) -> None:
    host.call(requests.Raed("/x", abridged=True))
    host.call(requests.Read("/x", abriged=True))
    host.call(requests.ReadDaemonLogs()).log

@requests.Read.handler
def read(request: requests.Read) -> str:
    return request.path
"""


def test_a_message_arrives_as_it_was_sent():
    files = [requests.File("/a", b"\0\n\xff"), requests.File("/b\udcff", b"")]
    sent = [wire.Replied(1, files), wire.Asked(2, requests.Run(["x"], 1.5, env={"size": "\n"}))]
    stream = b"".join(piece for message in sent for piece in wire.encode(message))

    assert list(wire.decode(io.BytesIO(stream))) == sent


def test_a_message_that_is_cut_short_is_not_delivered():
    stream = b"".join(wire.encode(wire.Replied(1, b"content")))

    assert not any(list(wire.decode(io.BytesIO(stream[:end]))) for end in range(len(stream)))


def test_the_agent_serves_every_request():
    code = (
        "import agent.__main__; from slurmfault._protocol import wire\n"
        "print(*(kind.__name__ for kind in wire.handlers))"
    )
    served = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "cluster", text=True)

    assert set(served.split()) == {kind.__name__ for kind in wire.Request.__subclasses__()}


def test_mypy_finds_a_wrong_request_argument_reply_and_handler(tmp_path):
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "mistakes.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout

    lines = {line.split(":")[1] for line in report.splitlines() if ": error:" in line}
    assert lines == {"6", "7", "8", "10"}, report


def test_an_agents_error_keeps_its_errno_and_its_traceback(fake):
    with pytest.raises(AgentError, match=r"c1: .*No such file") as caught:
        fake.hosts["c1"].call(requests.Read("/absent", abridged=False))

    assert caught.value.errno == 2
    assert "the agent's frames" in str(caught.value.__cause__)


def test_a_dead_container_ends_waits_and_is_named(fake):
    job = fake.start(fake.submit())
    fake.agents["c1"].errors = "Killed"

    fake.agents["c1"].close()

    with pytest.raises(AgentError, match=r"c1: its container has stopped\. Killed"):
        job.wait()
    assert "c1: its container has stopped" in fake.session.journal.incidents[0]
