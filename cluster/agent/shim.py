"""Stands in for a watched Slurm command: ask the harness, run the real one, ask again.

It runs as the caller, on its own, so it imports nothing from the agent. A verdict has the fields of
the protocol's AnswerCommand.
"""

from __future__ import annotations

import json
import os
import select
import signal
import socket
import sys
from typing import Any

_PR_SET_PDEATHSIG = 1
_MOST_COPIED = 4000
_RELAYED = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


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


def _spawn(real: str, argv: list[str], pipes: dict[int, tuple[int, int]]) -> int:
    """Start the command as a child that dies with this process, which is what its caller kills."""
    import ctypes

    environment, libc = _environment(), ctypes.CDLL(None)
    if child := os.fork():
        return child
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for fd, (_, write_end) in pipes.items():
        os.dup2(write_end, fd)
    os.execve(real, argv, environment)


def _relay(pipes: dict[int, tuple[int, int]], captures: bool) -> tuple[bytes, bytes]:
    """Pass the command's output on. Returns what was held back, and the start of all of it."""
    streams = {read_end: fd for fd, (read_end, _) in pipes.items()}
    held, printed = b"", b""
    for _, write_end in pipes.values():
        os.close(write_end)
    while streams:
        for ready in select.select(list(streams), [], [])[0]:
            data = os.read(ready, 1 << 16)
            printed = (printed + data)[:_MOST_COPIED]
            if not data:
                del streams[ready]
            elif captures and streams[ready] == 1:
                held += data
            else:
                with open(streams[ready], "wb", closefd=False) as stream:
                    stream.write(data)
    return held, printed


def main() -> int:
    command = os.path.basename(sys.argv[0])
    real, argv = f"/usr/libexec/slurm/{command}", [command, *sys.argv[1:]]
    for changed_by_python in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(changed_by_python, signal.SIG_DFL)
    agent = socket.socket(socket.AF_UNIX)
    agent.connect("/run/slurmfault/shim.sock")

    verdict = _ask(agent, op=command, arguments=argv[1:])
    for fd, stream in ((1, "stdout"), (2, "stderr")):
        if verdict[stream]:
            os.write(fd, verdict[stream].encode())
    if verdict["returncode"] is not None:
        return int(verdict["returncode"])
    if not verdict["report_end"]:
        os.execve(real, argv, _environment())

    piped = {1: verdict["capture"] or verdict["copy"], 2: verdict["copy"]}
    pipes = {fd: os.pipe() for fd, is_piped in piped.items() if is_piped}
    child = _spawn(real, argv, pipes)
    for relayed in _RELAYED:
        signal.signal(relayed, lambda number, _: os.kill(child, number))
    held, printed = _relay(pipes, verdict["capture"])
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for relayed in _RELAYED:
        signal.signal(relayed, signal.SIG_DFL)
    verdict = _ask(
        agent,
        op=command,
        stdout=held.decode(errors="surrogateescape"),
        printed=verdict["stdout"] + verdict["stderr"] + printed.decode(errors="replace"),
        returncode=status,
    )
    with open(1, "wb") as stdout:
        stdout.write(verdict["stdout"].encode(errors="surrogateescape"))
    if status < 0:  # a shell goes on after Ctrl-C unless its command died of it
        os.kill(os.getpid(), -status)
    return status


if __name__ == "__main__":
    sys.exit(main())
