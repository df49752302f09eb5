"""Report calls of Slurm's commands to the harness, and pass back its verdict. See shim.py."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import socket
import struct
import sys
import threading
from pathlib import Path

from agent import channel, paths, processes

_SHIM = paths.RUN / "shim"
_numbers = itertools.count(1)
_waiting: dict[int, socket.socket] = {}


def listen() -> None:
    client = Path(__file__).with_name("shim.py").read_text()
    _SHIM.write_text(f"#!{sys.executable} -IS\n{client}")
    _SHIM.chmod(0o755)
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(paths.SHIM_SOCKET))
    paths.SHIM_SOCKET.chmod(0o666)
    server.listen(128)

    def accept() -> None:
        while True:
            threading.Thread(target=_serve, args=(server.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _serve(client: socket.socket) -> None:
    (pid,) = struct.unpack("i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
    with client, client.makefile("rb") as lines, contextlib.suppress(OSError):
        for line in lines:
            call = next(_numbers)
            _waiting[call] = client
            job = processes.job_of(pid)
            channel.send({**json.loads(line), "event": "command", "call": call, "job": job})


def watch_commands(commands: list[str]) -> None:
    for real in paths.SLURM_COMMANDS.iterdir():
        link, target = Path("/usr/bin", real.name), _SHIM if real.name in commands else real
        if os.readlink(link) != str(target):
            draft = link.with_name(f".{real.name}")
            draft.symlink_to(target)
            draft.replace(link)


def answer_command(call: int, verdict: channel.Message) -> None:
    with contextlib.suppress(KeyError, OSError):  # the caller was killed while it waited
        _waiting.pop(call).sendall(json.dumps(verdict).encode() + b"\n")


def release() -> None:
    watch_commands([])
    for call in list(_waiting):
        answer_command(call, {})
