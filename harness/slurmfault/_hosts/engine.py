"""Reach the engine, which is Docker or Podman, or say why not and what to do."""

import functools
import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker
import requests
from docker.context import ContextAPI
from docker.errors import APIError, DockerException
from docker.utils import parse_repository_tag
from urllib3.exceptions import ReadTimeoutError

from slurmfault._base import progress, settings
from slurmfault._base.deadline import SLOW_STEP, Deadline
from slurmfault._base.errors import HostError, SlurmfaultError
from slurmfault._base.text import for_terminal
from slurmfault._hosts import podman, relay

# On every image, container and volume of ours. A cluster's parts have its name as value.
LABEL = "slurmfault"

NO_FUSE = (
    "The engine's machine has no /dev/fuse, which the shared filesystem needs.\n"
    "  Run `sudo modprobe fuse` there, or if it is a container, give it `--device /dev/fuse`."
)
WITHOUT_ROOT = (
    "Without root, put Podman 5 on your PATH (`conda create -n podman -c conda-forge podman`), "
    "or use another machine's engine with DOCKER_HOST=ssh://HOST. See docs/hosts.md."
)

# Podman ignores `network_disabled`. As root it would attach its bridge, and change the firewall.
NO_NETWORK = "none"

_OLDEST_PODMAN = 5
_TIMEOUT = 600
_CONNECTIONS = 64
_DOCKER_SOCKET = "unix:///var/run/docker.sock"


class Client(docker.DockerClient):
    address: str
    """As DOCKER_HOST would name it."""


@dataclass(frozen=True)
class About:
    name: str
    version: str
    id: str
    """It stays the same for as long as the engine's volumes do."""
    is_rootless: bool
    cgroup: int
    """The cgroup version of its machine."""
    has_cgroups: bool
    """Whether its containers get cgroups of their own, without which it limits nothing."""
    has_cpusets: bool
    processors: int

    @property
    def is_podman(self) -> bool:
        return self.name == "Podman"


_known: dict[str, About] = {}


def about(client: Client) -> About:
    if client.address not in _known:
        with explained("describe itself"):
            is_podman = any("Podman" in c["Name"] for c in client.version().get("Components", ()))
            _known[client.address] = (_about_podman if is_podman else _about_docker)(client)
    return _known[client.address]


def _about_docker(client: Client) -> About:
    info = client.info()
    is_rootless = "name=rootless" in (info.get("SecurityOptions") or ())
    cgroup = int(info.get("CgroupVersion", 1))
    return About(
        "Docker",
        info["ServerVersion"],
        info["ID"],
        is_rootless,
        cgroup,
        True,
        bool(info.get("CPUSet")),
        info["NCPU"],
    )


def _about_podman(client: Client) -> About:
    """In Docker's format, its id is new each time, and its limits are those of the machine."""
    answer = client.api.get(f"{client.api.base_url}/v4.0.0/libpod/info", timeout=_TIMEOUT)
    answer.raise_for_status()
    info = answer.json()
    if int((version := info["version"]["Version"]).partition(".")[0]) < _OLDEST_PODMAN:
        raise HostError(f"Podman {version} is too old. Install Docker, or else:\n  {WITHOUT_ROOT}")
    host, cgroup = info["host"], int(info["host"]["cgroupVersion"].removeprefix("v"))
    is_rootless = host["security"]["rootless"]
    is_delegated = host["cgroupManager"] == "systemd" and "memory" in host["cgroupControllers"]
    return About(
        "Podman",
        version,
        f"{host['hostname']}:{info['store']['graphRoot']}",
        is_rootless,
        cgroup,
        not is_rootless or (cgroup == 2 and is_delegated),
        "cpuset" in host["cgroupControllers"],
        host["cpus"],
    )


def _endpoint() -> tuple[str, relay.Tls | None]:
    """The engine that the `docker` command would use: by DOCKER_HOST, or else by the context."""
    if not os.environ.get("DOCKER_HOST") and (context := _context()):
        folder = Path(context.tls_path, "docker")
        verify = not context.endpoints["docker"]["SkipTLSVerify"]
        return context.Host, relay.Tls(folder, verify) if folder.is_dir() or not verify else None
    address = os.environ.get("DOCKER_HOST") or _DOCKER_SOCKET
    certificates = os.environ.get("DOCKER_CERT_PATH")
    verify = bool(os.environ.get("DOCKER_TLS_VERIFY"))
    if not (certificates or verify):
        return address, None
    default = os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker"
    return address, relay.Tls(Path(certificates or default), verify)


def _context() -> Any:
    """Where `docker context use` points, as Docker Desktop and Colima set it."""
    name = os.environ.get("DOCKER_CONTEXT") or None
    try:
        context = ContextAPI.get_context(name)
    except Exception as error:  # the SDK raises that very class
        raise HostError(f"Cannot read the Docker context: {error}") from None
    if name and not context:
        raise HostError(f"DOCKER_CONTEXT is {name!r}, which `docker context ls` does not list.")
    return context if context and context.Name != "default" else None


def connect() -> Client:
    """To the engine that the user has chosen; else to Docker if it answers, or to Podman."""
    chosen = settings.engine()
    if chosen == "podman" and not os.environ.get("DOCKER_HOST"):
        return _connect(podman.address(), None)
    address, tls = _endpoint()
    try:
        return _connect(address, tls)
    except HostError:
        is_named = chosen or os.environ.get("DOCKER_HOST") or address != _DOCKER_SOCKET
        if is_named or not shutil.which("podman"):
            raise
    return _connect(podman.address(), None)


def _connect(address: str, tls: relay.Tls | None) -> Client:
    way = None
    try:
        if address.startswith("ssh://"):
            way = relay.over_ssh(address)
        elif tls and not address.startswith("unix:"):
            way = relay.over_tls(address if "://" in address else f"tcp://{address}", tls)
        url = way.address if way else address
        client = Client(url, version="auto", timeout=_TIMEOUT, max_pool_size=_CONNECTIONS)
    except (DockerException, OSError, ValueError) as error:
        raise _unreachable(address, tls, (way and way.last_error) or str(error)) from None
    client.address = address
    _bound_silence(client.api)
    return client


def _bound_silence(api: Any) -> None:
    """The SDK sets no timeout for a pull, a build or a wait for a container."""
    send = api.send

    def send_in_time(request: object, timeout: float | None = None, **options: Any) -> Any:
        return send(request, timeout=timeout or Deadline(SLOW_STEP).seconds, **options)

    api.send = send_in_time


def _unreachable(address: str, tls: relay.Tls | None, reason: str) -> HostError:
    if address.startswith("ssh://"):
        remedy = "`ssh` must get there without a prompt, and `docker version` must work there."
    elif tls and not address.startswith("unix:"):
        remedy = f"Check the address, and the certificates in {tls.folder}."
    elif "Permission denied" in reason:
        return HostError(
            f"You may not use the Docker engine at {address}.\n"
            f"  Run `sudo usermod -aG docker $USER`, then log in again.\n  {WITHOUT_ROOT}"
        )
    elif "/.docker/" in address:  # where it keeps its socket, on Linux and on macOS
        return HostError(f"Docker Desktop does not answer at {address}.\n  Start it.")
    else:
        return HostError(
            f"No Docker engine answers at {address}.\n"
            "  Start it (`sudo systemctl start docker`, or Docker Desktop), install it "
            "(`sudo apt-get install docker.io`), or set DOCKER_HOST to one that runs.\n"
            f"  {WITHOUT_ROOT}"
        )
    lines = [f"Cannot reach the Docker engine at {address}:", *for_terminal(reason).splitlines()]
    return HostError("\n  ".join([*lines, remedy]))


class PullFailed(Exception):
    """The message is the engine's reason."""


def pull(client: Client, name: str) -> None:
    """Pull with the user's credentials, or with none if their credential helper fails."""
    repository, tag = parse_repository_tag(name)
    start = functools.partial(client.api.pull, repository, tag, stream=True, decode=True)
    trouble = ""
    with progress.task(f"pulling {name}") as task:
        try:
            try:
                reports = start()
            except APIError:
                raise
            except (DockerException, OSError, ValueError, KeyError) as error:
                trouble = f" (It was asked for without credentials: {error})"
                reports = start(auth_config={})
        except APIError as error:
            raise PullFailed(f"{error.explanation}{trouble}") from None
        for report in reports:
            if "error" in report:
                raise PullFailed(report["error"] + trouble)
            sizes = report.get("progressDetail") or {}
            task.update(report["status"], done=sizes.get("current", 0), total=sizes.get("total"))


def build(client: Client, **options: Any) -> Iterator[dict[str, Any]]:
    """Build on an image that the engine has, and yield the engine's reports."""
    # The SDK would run every credential helper that the user has named, and fail with any of them.
    api: Any = client.api
    api._set_auth_headers = lambda headers: None  # noqa: SLF001
    if about(client).is_podman:
        # Its bridge would change the host's firewall.
        options |= {"network_mode": "host"}
        # As root it would raise these to a million, which a root in a container may not do.
        # The SDK has no argument for them, so they go with each of this client's requests.
        api.params = {"ulimits": '["nofile=4096:4096", "nproc=4096:4096"]'}
    yield from api.build(rm=True, forcerm=True, decode=True, **options)


def hang_up(attached: Any) -> None:
    """Close what the SDK's attach_socket gave."""
    connection = getattr(attached, "_sock", attached)
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
    # From the outside in: Python 3.13 prints a traceback for a response whose file is closed.
    getattr(attached, "_response", attached).close()


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn the SDK's errors into ours."""
    try:
        yield
    except APIError as error:
        if "/dev/fuse" in str(error.explanation):
            raise HostError(NO_FUSE) from None
        remedy = "`slurmfault doctor` checks what this host can do."
        if "no policy.json" in str(error.explanation):
            remedy = (
                "A Podman from conda has one in its etc/containers. Copy it to the first place."
            )
        raise HostError(f"The engine refused to {doing}: {error.explanation}\n  {remedy}") from None
    except (DockerException, requests.RequestException, ReadTimeoutError) as error:
        raise SlurmfaultError(f"Lost the engine while trying to {doing}: {error}") from None
