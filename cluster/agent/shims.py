"""Report calls of Slurm's commands to the harness, and pass back its verdict. See shim.py."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import socket
import sys
from pathlib import Path

from agent import channel, paths, processes, sockets
from slurmfault._protocol.events import HeldCommand
from slurmfault._protocol.requests import AnswerCommand, WatchCommands

_SHIM = paths.RUN / "shim"
_numbers = itertools.count(1)
_waiting: dict[int, tuple[socket.socket, str]] = {}  # each with the output that it holds back


def listen() -> None:
    client = Path(__file__).with_name("shim.py").read_text()
    _SHIM.write_text(f"#!{sys.executable} -IS\n{client}")
    _SHIM.chmod(0o755)
    sockets.serve(paths.SHIM_SOCKET, 0o666, _serve)


def _serve(client: socket.socket, pid: int) -> None:
    with client.makefile("rb") as lines:
        for question in map(json.loads, lines):
            number, stdout = next(_numbers), str(question.get("stdout", ""))
            _waiting[number] = client, stdout
            if processes.is_unwatched(pid):
                answer_command(AnswerCommand(number))
            else:
                held = HeldCommand(
                    number,
                    str(question["op"]),
                    is_done="stdout" in question,
                    job=processes.job_of(pid),
                    stdout=stdout,
                    pid=pid,
                    arguments=[str(word) for word in question.get("arguments", ())],
                    returncode=int(question.get("returncode", 0)),
                    printed=str(question.get("printed", "")),
                )
                channel.send(held)


@WatchCommands.handler
def watch_commands(request: WatchCommands) -> None:
    for real in paths.SLURM_COMMANDS.iterdir():
        link = Path("/usr/bin", real.name)
        target = _SHIM if real.name in request.commands else real
        if os.readlink(link) != str(target):
            draft = link.with_name(f".{real.name}")
            draft.symlink_to(target)
            draft.replace(link)


@AnswerCommand.handler
def answer_command(request: AnswerCommand) -> None:
    with contextlib.suppress(KeyError, OSError):  # the caller was killed while it waited
        _waiting.pop(request.number)[0].sendall(json.dumps(vars(request)).encode() + b"\n")


def release() -> None:
    watch_commands(WatchCommands([]))
    for number, (_, stdout) in list(_waiting.items()):
        answer_command(AnswerCommand(number, stdout))
