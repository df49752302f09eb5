"""Start, stop and stall the daemons of this host."""

from __future__ import annotations

import errno
import os
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from agent import paths, waiting
from agent.commands import SYSTEM_ENVIRONMENT, spawn, system
from slurmfault._protocol.requests import (
    DaemonLogs,
    ReadDaemonLogs,
    StallDaemon,
    StartDaemon,
    StopDaemon,
)

_running: dict[str, subprocess.Popen[bytes]] = {}


def _is_listening(address: int | str) -> bool:
    # Connecting would leave an error in the daemon's log.
    if isinstance(address, str):
        rows = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
        return any(row[-1] == address and row[3] == "00010000" for row in rows)
    # Reading /proc/net/tcp takes 6 ms. With this option, only a listener refuses the port, and
    # the daemons, which set it too, can take the port meanwhile.
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", address))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False


def _last_lines(name: str) -> str:
    lines = (paths.LOGS / f"{name}.log").read_text(errors="replace").splitlines()
    return "".join(f"\n  {line}" for line in lines[-12:])


@StartDaemon.handler
def start_daemon(request: StartDaemon) -> None:
    daemon, name, timeout = request.daemon, request.daemon.name, request.timeout
    if name not in _running or _running[name].poll() is not None:
        if name == "mariadbd" and not (paths.RUN / "mysql").exists():
            system("cp", "-a", "/var/lib/slurmfault-mysql", str(paths.RUN / "mysql"))
        with open(paths.LOGS / f"{name}.log", "ab") as log:
            out = log.fileno()
            _running[name] = spawn(daemon.argv, daemon.user, SYSTEM_ENVIRONMENT, out, out)
    deadline = time.monotonic() + timeout
    while not _is_listening(daemon.listens_on):
        if _running[name].poll() is not None:
            raise RuntimeError(f"{name} exited at start. Its last lines:{_last_lines(name)}")
        if time.monotonic() > deadline:
            raise RuntimeError(f"{name} did not start in {timeout:g} s:{_last_lines(name)}")
        time.sleep(0.005)


@StopDaemon.handler
def stop_daemon(request: StopDaemon) -> None:
    process = _running[request.name]
    process.send_signal(signal.SIGCONT)
    process.terminate()
    try:
        process.wait(request.timeout)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait(waiting.PATIENCE)


@StallDaemon.handler
def stall_daemon(request: StallDaemon) -> None:
    process = _running[request.name]
    if process.poll() is None:
        process.send_signal(signal.SIGSTOP if request.stalled else signal.SIGCONT)
        if request.stalled:
            changes = os.WSTOPPED | os.WEXITED | os.WNOWAIT | os.WNOHANG
            has_stopped = partial(os.waitid, os.P_PID, process.pid, changes)
            waiting.poll(has_stopped, f"{request.name} to stop")


def pids(names: Sequence[str]) -> set[int]:
    return {_running[name].pid for name in names if name in _running}


def forget_dead() -> None:
    for name in dead_daemons():
        del _running[name]
        (paths.LOGS / f"{name}.log").unlink()


def dead_daemons() -> list[str]:
    return [name for name, process in _running.items() if process.poll() is not None]


@ReadDaemonLogs.handler
def read_daemon_logs(_: ReadDaemonLogs) -> DaemonLogs:
    logs = {log.stem: log.read_bytes()[-(1 << 20) :] for log in paths.LOGS.glob("*.log")}
    texts = {name: text.decode(errors="replace") for name, text in logs.items()}
    return DaemonLogs(texts, dead_daemons())
