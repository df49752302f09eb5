"""Run programs, keeping a bounded part of what they print."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import pwd
import select
import signal
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

from agent import processes, waiting
from slurmfault._protocol.paths import USER, home_of
from slurmfault._protocol.requests import Exited, Expire, Run

SYSTEM_ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
KEPT_AT_EACH_END = 8 << 20

_waits: dict[str, threading.Event] = {}


def elision(count: int) -> bytes:
    return f"\n[slurmfault: {count} bytes left out]\n".encode()


def system(*argv: str, stdin: str = "") -> str:
    """Run a system tool, and raise its own words if it fails."""
    done = subprocess.run(
        argv,
        input=stdin,
        capture_output=True,
        text=True,
        env=SYSTEM_ENVIRONMENT,
        timeout=waiting.PATIENCE,
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(argv)}: {done.stderr.strip() or done.returncode}")
    return done.stdout


def spawn(
    argv: Sequence[str], user: str, env: dict[str, str], out: int, err: int, watched: bool = True
) -> subprocess.Popen[bytes]:
    account = pwd.getpwnam(user)
    groups = os.getgrouplist(user, account.pw_gid)
    groups += [processes.UNWATCHED_GROUP] * (not watched)
    # With no ids to change, Python need not copy the agent's memory first.
    is_like_us = user == "root" and watched
    return subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=out,
        stderr=err,
        env=env,
        cwd="/",
        user=None if is_like_us else account.pw_uid,
        group=None if is_like_us else account.pw_gid,
        extra_groups=None if is_like_us else groups,
        start_new_session=True,
    )


class _Capture:
    """A pipe that is drained for as long as anything writes to it, background children too."""

    def __init__(self) -> None:
        self._read_end, self.write_end = os.pipe()
        os.set_blocking(self._read_end, False)
        self._size = fcntl.fcntl(self._read_end, 1032)  # F_GETPIPE_SZ, named from Python 3.10
        self._lock = threading.Lock()
        self._kept = bytearray()
        self._dropped = 0
        self._open = True
        threading.Thread(target=self._drain, daemon=True).start()

    def _drain(self) -> None:
        poller = select.poll()
        poller.register(self._read_end)
        while self._open:
            poller.poll()
            with self._lock:
                self._open = self._take()
        os.close(self._read_end)

    def _take(self) -> bool:
        try:
            chunk = os.read(self._read_end, self._size)
        except BlockingIOError:
            return True
        self._kept += chunk
        if len(self._kept) > 3 * KEPT_AT_EACH_END:
            self._dropped += len(self._kept) - 2 * KEPT_AT_EACH_END
            del self._kept[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]
        return bool(chunk)

    def so_far(self) -> bytes:
        with self._lock:
            if self._open:
                self._take()
            gap = elision(self._dropped) if self._dropped else b""
            return bytes(self._kept[:KEPT_AT_EACH_END] + gap + self._kept[KEPT_AT_EACH_END:])


@functools.cache
def _login_environment() -> dict[str, str]:
    entries = Path("/etc/slurmfault/login.env").read_text().rstrip("\0").split("\0")
    return dict(entry.split("=", 1) for entry in entries)


def _with_sbin(path: str) -> str:
    """Root's folders in place of the user's, behind the site's own software."""
    roots = SYSTEM_ENVIRONMENT["PATH"].split(":")
    folders = (
        each for folder in path.split(":") for each in (roots if folder in roots else [folder])
    )
    return ":".join(dict.fromkeys([*folders, *roots]))


def spawn_for(request: Run, out: int, err: int) -> subprocess.Popen[bytes]:
    usual = _login_environment() if request.login else SYSTEM_ENVIRONMENT
    if request.login and request.user == "root":
        usual = {**usual, "PATH": _with_sbin(usual.get("PATH", ""))}
    elif request.login and request.user != USER:
        usual = {**usual, "HOME": home_of(request.user)}
        usual |= dict.fromkeys(("USER", "LOGNAME"), request.user)
    env = {**usual, **request.env}
    processes.any_unwatched |= not request.watched
    return spawn(request.argv, request.user, env, out, err, watched=request.watched)


@Run.handler
def run(request: Run) -> Exited:
    out, err = _Capture(), _Capture()
    try:
        process = spawn_for(request, out.write_end, err.write_end)
    finally:
        os.close(out.write_end)
        os.close(err.write_end)
    is_over = _waits[request.key] = threading.Event()

    def await_exit() -> None:
        process.wait()
        is_over.set()

    # Popen.wait(timeout) polls, which would add up to 50 ms to every command.
    threading.Thread(target=await_exit, daemon=True).start()
    is_over.wait(request.timeout)
    _waits.pop(request.key, None)
    returncode = process.returncode
    if returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return Exited(returncode, out.so_far(), err.so_far())


@Expire.handler
def expire(request: Expire) -> None:
    with contextlib.suppress(KeyError):  # it has ended
        _waits[request.key].set()
