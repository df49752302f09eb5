"""Run this host's shared filesystem, and relay between it and the harness.

It is a process of its own because the agent's children use the mount while the agent waits
for them.
"""

from __future__ import annotations

import itertools
import json
import queue
import subprocess
import sys
import threading

from agent import channel, paths, processes

_numbers = itertools.count(1)
_replies: dict[int, queue.SimpleQueue[channel.Message]] = {}
_started: queue.SimpleQueue[bool] = queue.SimpleQueue()
_writing = threading.Lock()
_daemon: subprocess.Popen[bytes]


def start(host: str, capacity: int) -> None:
    global _daemon
    state = paths.VOLUME / "filesystem"
    state.mkdir(exist_ok=True)
    command = [sys.executable, "-S", "-m", "agent.sharedfs", str(paths.BACKING), str(paths.MOUNT)]
    with open(paths.LOGS / "sharedfs.log", "ab") as log:
        _daemon = subprocess.Popen(
            [*command, "--host", host, "--state", str(state), "--capacity", str(capacity)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
        )
    threading.Thread(target=_relay, daemon=True).start()


def await_ready() -> None:
    if not _started.get():
        raise RuntimeError(_failure())


def pid() -> int:
    return _daemon.pid


def _failure() -> str:
    return f"the shared filesystem stopped: {(paths.LOGS / 'sharedfs.log').read_text()[-2000:]}"


def _relay() -> None:
    assert _daemon.stdout
    for line in _daemon.stdout:
        message = json.loads(line)
        if "reply" in message:
            if waiting := _replies.pop(message["reply"], None):
                waiting.put(message)
        elif message["event"] == "ready":
            _started.put(True)
        else:
            if "pid" in message:
                message["job"] = processes.job_of(message["pid"])
            channel.send(message)
    _started.put(False)
    for waiting in list(_replies.values()):
        waiting.put({"error": _failure()})


def _write(request: channel.Message) -> None:
    assert _daemon.stdin
    with _writing:
        _daemon.stdin.write(json.dumps(request).encode() + b"\n")
        _daemon.stdin.flush()


def answer(verdict: channel.Message) -> None:
    _write({"id": 0, "do": "answer", **verdict})


def filesystem(request: channel.Message) -> None:
    """Pass a request on, and return once it has taken effect."""
    number = next(_numbers)
    waiting = _replies[number] = queue.SimpleQueue()
    try:
        _write({"id": number, **request})
    except BrokenPipeError:
        raise RuntimeError(_failure()) from None
    reply = waiting.get()
    if "error" in reply:
        raise RuntimeError(reply["error"])
