"""A user's shell command on one host."""

import contextlib
import errno
import secrets
from collections.abc import Iterator, Mapping
from concurrent import futures
from dataclasses import dataclass

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_text
from slurmfault._hosts.host import AgentError, Finished, Host
from slurmfault._hosts.program import Program
from slurmfault._protocol.paths import BACKING, MOUNT, WORK
from slurmfault._protocol.requests import Expire, Run, Start
from slurmfault._signatures import signatures_in

_BIND_BACKING = f'/bin/mount --bind {BACKING} {MOUNT} && exec "$@"'


@dataclass(frozen=True)
class Result:
    """What `Cluster.run` gives."""

    command: str
    returncode: int
    stdout: str
    stderr: str

    @property
    def signatures(self) -> tuple[str, ...]:
        return signatures_in(f"{self.stdout}\n{self.stderr}")


@dataclass(frozen=True, kw_only=True)
class Shell:
    """A command that has been checked, and the way to run it."""

    command: str
    env: Mapping[str, str]
    user: str
    watched: bool = True
    bypasses_mount: bool = False
    """Whether to reach the shared files directly, and so wait for no lock in this host's kernel."""

    def __post_init__(self) -> None:
        require_text("command", self.command)
        for name, value in self.env.items():
            if not (isinstance(name, str) and isinstance(value, str)) or "\0" in name + value:
                raise UsageError(f"env[{name!r}] must be a string without NUL, not {value!r}.")
            if not name or "=" in name:
                raise UsageError(f"{name!r} cannot be the name of a variable.")

    def run(self, host: Host, deadline: Deadline) -> Finished:
        """The deadline may be put off while the command runs."""
        key = secrets.token_hex(8)
        asked = host.ask(self._request(deadline.at_most, key))
        while not futures.wait([asked.reply], deadline.remaining).done:
            if deadline.passed:
                host.tell(Expire(key))
                break
        with _explained():
            return Finished.of(asked.result())

    def start(self, host: Host, *, merged: bool) -> Program:
        with _explained():
            return Program(host, lambda key: Start(key, self._request(timeout=0), merged))

    def _request(self, timeout: float, key: str = "") -> Run:
        # The agent must not enter the mount itself: a fault may hang whoever does.
        argv, user = ["/usr/bin/env", "--chdir", WORK, "/bin/bash", "-c", self.command], self.user
        if self.bypasses_mount:
            as_user = ["/usr/bin/setpriv", f"--reuid={user}", f"--regid={user}", "--keep-groups"]
            argv = [
                "/usr/bin/unshare",
                "--mount",
                "/bin/sh",
                "-c",
                _BIND_BACKING,
                "sh",
                *as_user,
                *argv,
            ]
            user = "root"
        return Run(argv, timeout, user, dict(self.env), True, self.watched, key)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        if error.errno != errno.E2BIG:
            raise
        raise UsageError(
            "The command or env is too large for execve. Put the data in a file (write_text)."
        ) from None
