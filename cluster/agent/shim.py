"""Stands in for a watched Slurm command: ask the harness, run the real one, ask again.

It runs as the caller, on its own, so it imports nothing from the agent. A verdict has the fields of
the protocol's AnswerCommand.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import sys
from typing import Any


def _ask(agent: socket.socket, **question: Any) -> dict[str, Any]:
    agent.sendall(json.dumps(question).encode() + b"\n")
    verdict: dict[str, Any] = json.loads(agent.makefile("rb").readline())
    return verdict


def _environment() -> dict[bytes, bytes]:
    """The caller's own: Python adds to os.environ, and sbatch would hand that on to the job."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0") if entry]
    except OSError:
        return dict(os.environb)
    return {name: value for name, _, value in entries}


def main() -> int:
    command = os.path.basename(sys.argv[0])
    real, argv = f"/usr/libexec/slurm/{command}", [command, *sys.argv[1:]]
    for changed_by_python in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(changed_by_python, signal.SIG_DFL)
    agent = socket.socket(socket.AF_UNIX)
    agent.connect("/run/slurmfault/shim.sock")

    verdict = _ask(agent, op=command)
    for fd, stream in ((1, "stdout"), (2, "stderr")):
        if verdict[stream]:
            os.write(fd, verdict[stream].encode())
    if verdict["returncode"] is not None:
        return int(verdict["returncode"])
    if not verdict["report_end"]:
        os.execve(real, argv, _environment())

    read_end, write_end = os.pipe()
    redirect = [(os.POSIX_SPAWN_DUP2, write_end, 1)] if verdict["capture"] else []
    child = os.posix_spawn(real, argv, _environment(), file_actions=redirect)
    for relayed in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(relayed, lambda number, _: os.kill(child, number))
    os.close(write_end)
    with open(read_end, "rb") as pipe:
        printed = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    verdict = _ask(agent, op=command, stdout=printed.decode(errors="surrogateescape"))
    sys.stdout.buffer.write(verdict["stdout"].encode(errors="surrogateescape"))
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
