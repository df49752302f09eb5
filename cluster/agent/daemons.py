"""Start, stop and stall the daemons of this host."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from agent import channel, paths
from agent.commands import SYSTEM_ENVIRONMENT, spawn, system


class _Daemon(NamedTuple):
    command: str
    user: str
    listens_on: int | str
    real_clock: bool = False


_DAEMONS = {
    # With real time, a credential that is in flight while the clock jumps stays valid.
    "munged": _Daemon("munged --foreground --force", "munge", "/run/munge/munge.socket.2", True),
    "mariadbd": _Daemon(
        "mariadbd --defaults-file=/etc/mysql/slurmfault.cnf",
        "root",
        "/run/mysqld/mysqld.sock",
        True,
    ),
    # The variable lets its client library do without TLS; see mariadb.cnf.
    "slurmdbd": _Daemon("env MARIADB_TLS_DISABLE_PEER_VERIFICATION=1 slurmdbd -D", "root", 6819),
    "slurmctld": _Daemon("slurmctld -D", "root", 6817),
    "slurmd": _Daemon("slurmd -D", "root", 6818),
}
_running: dict[str, subprocess.Popen[bytes]] = {}


def _is_listening(address: int | str) -> bool:
    # Connecting would leave an error in the daemon's log.
    if isinstance(address, str):
        rows = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
        return any(row[-1] == address and row[3] == "00010000" for row in rows)
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any(row[1].endswith(f":{address:04X}") and row[3] == "0A" for row in rows)


def _last_lines(name: str) -> str:
    lines = (paths.LOGS / f"{name}.log").read_text(errors="replace").splitlines()
    return "".join(f"\n  {line}" for line in lines[-12:])


def start_daemon(name: str, timeout: float, options: list[str]) -> None:
    """Return once the daemon listens. It may be running already."""
    daemon = _DAEMONS[name]
    if name not in _running or _running[name].poll() is not None:
        if name == "mariadbd" and not (paths.RUN / "mysql").exists():
            system("cp", "-a", "/var/lib/slurmfault-mysql", str(paths.RUN / "mysql"))
        env = {
            **SYSTEM_ENVIRONMENT,
            **({"SLURMFAULT_REAL_CLOCK": "1"} if daemon.real_clock else {}),
        }
        with open(paths.LOGS / f"{name}.log", "ab") as log:
            argv = [*daemon.command.split(), *options]
            _running[name] = spawn(argv, daemon.user, env, log.fileno(), log.fileno())
    deadline = time.monotonic() + timeout
    while not _is_listening(daemon.listens_on):
        if _running[name].poll() is not None:
            raise RuntimeError(f"{name} exited at start. Its last lines:{_last_lines(name)}")
        if time.monotonic() > deadline:
            raise RuntimeError(f"{name} did not start in {timeout:g} s:{_last_lines(name)}")
        time.sleep(0.005)


def stop_daemon(name: str, timeout: float) -> None:
    """Stop a daemon in good order, so that it saves its state, and return once it is gone."""
    process = _running[name]
    process.send_signal(signal.SIGCONT)
    process.terminate()
    try:
        process.wait(timeout)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def stall_daemon(name: str, stalled: bool) -> None:
    process = _running[name]
    if process.poll() is None:
        process.send_signal(signal.SIGSTOP if stalled else signal.SIGCONT)
        if stalled:
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def dead_daemons() -> list[str]:
    return [name for name, process in _running.items() if process.poll() is not None]


def daemon_logs() -> channel.Message:
    logs = {log.stem: log.read_bytes()[-(1 << 20) :] for log in paths.LOGS.glob("*.log")}
    return {
        "logs": {name: text.decode(errors="replace") for name, text in logs.items()},
        "dead": dead_daemons(),
    }
