"""Find Podman's API service, or start one. Podman has no daemon that always runs."""

import contextlib
import functools
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import HostError
from slurmfault._base.text import for_terminal
from slurmfault._hosts import locks

# Without a client, a service that we start ends after this long. Containers do not need it.
_IDLE_SECONDS = 10
_PODMAN = ("podman", "--remote=false")
_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_ENDLESS_REQUEST = b"GET /events?filters={%22type%22:[%22system%22]} HTTP/1.1\r\nHost: d\r\n\r\n"

_held: list[socket.socket] = []


@functools.cache
def address() -> str:
    """That of this user's service, which runs from now until this process has ended."""
    if not shutil.which("podman"):
        raise HostError("There is no `podman` on the PATH. Install it, or unset SLURMFAULT_ENGINE.")
    try:
        asked = subprocess.run(
            [*_PODMAN, "info", "--format={{.Host.RemoteSocket.Path}}"],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=Deadline().seconds,
        )
    except subprocess.TimeoutExpired as late:
        raise _failure("`podman info` hangs", f"It gave no answer in {late.timeout:g} s.") from None
    if asked.returncode:
        raise _failure("`podman info` fails", asked.stderr)
    path = Path(asked.stdout.strip().removeprefix("unix://"))
    with locks.exclusively(path.with_name("slurmfault.lock"), "starting Podman's service"):
        if not _hold(path):
            _start(path)
    return f"unix://{path}"


def _hold(path: Path) -> bool:
    """Keep the service from idling, with a request that never ends. False if none answers."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(Deadline().seconds)
    with contextlib.suppress(OSError):
        connection.connect(str(path))
        connection.sendall(_ENDLESS_REQUEST)
        if connection.recv(1):
            _held.append(connection)
            return True
    connection.close()
    return False


def _start(path: Path) -> None:
    command = [*_PODMAN, "system", "service", f"--time={_IDLE_SECONDS}", f"unix://{path}"]
    deadline = Deadline()
    with tempfile.TemporaryFile() as log:
        # In a session of its own, it outlives a Ctrl-C, after which clusters must be removed.
        service = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            start_new_session=True,
        )
        while not _hold(path):
            if service.poll() is not None or deadline.passed:
                service.kill()
                log.seek(0)
                raise _failure(
                    "Podman's service did not start", log.read().decode(errors="replace")
                )
            time.sleep(0.02)  # it announces its socket only to systemd


def _failure(what: str, printed: str) -> HostError:
    lines = [f"{what}:", *for_terminal(printed).splitlines()[-8:]]
    if _RESTRICTION.exists() and _RESTRICTION.read_text().strip() == "1":
        lines.append(
            "AppArmor lets only programs with a profile make user namespaces here, and only "
            "Ubuntu's own Podman has one. An administrator can add one for this Podman."
        )
    return HostError("\n  ".join([*lines, "docs/hosts.md says what Podman needs."]))
