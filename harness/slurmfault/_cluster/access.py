"""Reach a cluster's sshd and slurmrestd from this process, through listeners on 127.0.0.1."""

import contextlib
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from slurmfault._base.errors import UsageError
from slurmfault._hosts.hosts import Hosts
from slurmfault._hosts.tunnel import Tunnel
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import Read
from slurmfault._site import services
from slurmfault._site.description import LOGIN, Description
from slurmfault._slurm.control import Control

_LOOPBACK = "127.0.0.1"
# Longer than any jump of the clock, yet short of 2038, where Slurm's expiry times end.
_TOKEN_SECONDS = 5 * 365 * 86400


@dataclass(frozen=True)
class Ssh:
    """How to log in. `host` and `port` lead to the login host."""

    config: Path
    """A file for `ssh -F`, in which each host has its name."""
    host: str
    port: int
    user: str
    key: Path


@dataclass(frozen=True)
class Rest:
    url: str
    token: str = field(repr=False)
    """For the header X-SLURM-USER-TOKEN."""


class Access:
    def __init__(self, description: Description, hosts: Hosts) -> None:
        self._description = description
        self._hosts = hosts
        self._opened = contextlib.ExitStack()
        self._token = ""
        if description.site.rest:  # now, since a fault may take the controller away
            options = (f"username={USER}", f"lifespan={_TOKEN_SECONDS}")
            printed = Control(hosts, description).run("scontrol", "token", *options)
            self._token = printed.strip().removeprefix("SLURM_JWT=")

    @cached_property
    def ssh(self) -> Ssh:
        if not self._description.site.ssh:
            raise UsageError("This cluster runs no sshd. Give its site ssh=True.")
        folder = Path(
            self._opened.enter_context(tempfile.TemporaryDirectory("", "slurmfault-ssh-"))
        )
        key, known, config = folder / "key", folder / "known_hosts", folder / "config"
        key.touch(0o600)
        key.write_bytes(self._read(services.SSH_USER_KEY))
        names = self._description.hosts_of(services.SSHD.name)
        ports = {name: self._listen(name, services.SSH_PORT) for name in names}
        host_key = self._read(f"{services.SSH_HOST_KEY}.pub").decode()
        known.write_text("".join(f"[{_LOOPBACK}]:{port} {host_key}" for port in ports.values()))
        config.write_text(
            "".join(
                f"Host {name}\n  HostName {_LOOPBACK}\n  Port {port}\n  User {USER}\n"
                f'  IdentityFile "{key}"\n  IdentitiesOnly yes\n  UserKnownHostsFile "{known}"\n'
                "  StrictHostKeyChecking yes\n  BatchMode yes\n"
                for name, port in ports.items()
            )
        )
        return Ssh(config, _LOOPBACK, ports[LOGIN], USER, key)

    @cached_property
    def rest(self) -> Rest:
        if not self._description.site.rest:
            raise UsageError("This cluster runs no slurmrestd. Give its site rest=True.")
        return Rest(f"http://{_LOOPBACK}:{self._listen(LOGIN, services.REST_PORT)}", self._token)

    def close(self) -> None:
        self._opened.close()

    def _read(self, path: str) -> bytes:
        return self._hosts.controller.call(Read(path, abridged=False))

    def _listen(self, host: str, port: int) -> int:
        return self._opened.enter_context(contextlib.closing(Tunnel(self._hosts[host], port))).port
