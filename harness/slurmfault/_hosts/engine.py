"""Reach the Docker engine, or say why not and what to do."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import docker
import requests
from docker.context import ContextAPI
from docker.errors import APIError, DockerException

from slurmfault._base.errors import HostError, SlurmfaultError

# On every image, container and volume of ours. A cluster's parts have its name as value.
LABEL = "slurmfault"

Client = docker.DockerClient

NO_FUSE = (
    "The Docker engine's machine has no /dev/fuse, which the shared filesystem needs.\n"
    "  Run `sudo modprobe fuse` there, or if it is a container, give it `--device /dev/fuse`."
)

_TIMEOUT = 600
_CONNECTIONS = 64


def _context_address() -> str | None:
    """Where `docker context use` points, as Docker Desktop and Colima set it."""
    if os.environ.get("DOCKER_HOST"):
        return None
    try:
        context = ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
    except (DockerException, OSError):
        return None
    return context.Host if context and context.Name != "default" else None


def connect() -> docker.DockerClient:
    environment = dict(os.environ)
    if address := _context_address():
        environment["DOCKER_HOST"] = address
    where = environment.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    try:
        return docker.from_env(
            environment=environment,
            timeout=_TIMEOUT,
            max_pool_size=_CONNECTIONS,
            use_ssh_client=True,
        )
    except (DockerException, OSError) as error:
        if "Permission denied" in str(error):
            raise HostError(
                f"You may not use the Docker engine at {where}.\n"
                "  Run `sudo usermod -aG docker $USER`, then log in again."
            ) from None
        raise HostError(
            f"No Docker engine answers at {where}.\n"
            "  Start it (`sudo systemctl start docker`), install it "
            "(`sudo apt-get install docker.io`), or set DOCKER_HOST to one that runs."
        ) from None


def hang_up(attached: Any) -> None:
    """Close what the SDK's attach_socket gave."""
    connection = getattr(attached, "_sock", attached)
    with suppress(OSError, AttributeError):  # over SSH there is no shutdown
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
        raise HostError(
            f"The Docker engine refused to {doing}: {error.explanation}\n"
            "  `slurmfault doctor` checks what this host can do."
        ) from None
    except (DockerException, requests.RequestException) as error:
        raise SlurmfaultError(f"Lost the Docker engine while trying to {doing}: {error}") from None
