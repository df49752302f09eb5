"""Find clusters by their labels, and remove them. Nothing without our label is ever touched."""

import contextlib
import io
import os
import socket
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import docker
from docker.errors import APIError, NotFound

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import HostError, UsageError
from slurmfault._hosts import engine
from slurmfault._hosts.engine import LABEL
from slurmfault._protocol.paths import OWNER

# The version of this set of labels. It also tells a cluster's parts from images and caches.
_FORMAT = f"{LABEL}.cluster-format"
_HELPER_OF = f"{LABEL}.helper-of"
_CONFLICT = 409
# How long an owner on another machine may take to start its first container.
_REMOTE_START_SECONDS = 600


@dataclass
class Found:
    name: str
    slurm: str
    detached: bool
    owner: str
    created: int
    running: dict[str, str] = field(default_factory=dict)
    """Container ids by host name."""

    @property
    def owner_pid(self) -> int:
        return int(self.owner.rpartition(":")[2])

    @property
    def owner_machine(self) -> str:
        return self.owner.rpartition(":")[0].partition("/")[0]


def _pid_space() -> str:
    with contextlib.suppress(OSError):
        return f"{socket.gethostname()}/{os.stat('/proc/self/ns/pid').st_ino}"
    return socket.gethostname()


def _owner() -> str:
    return f"{_pid_space()}:{os.getpid()}"


def _has_died(owner: str) -> bool | None:
    """None if its process is on another machine."""
    space, _, pid = owner.rpartition(":")
    if space != _pid_space():
        return None
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:  # alive, and another user's
        pass
    # Where PID 1 reaps no orphans, as in many CI containers, a killed worker stays a zombie.
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    return False


def helper_labels() -> dict[str, str]:
    """For a container that is no part of a cluster, and is of no use once this process ends."""
    return {LABEL: "helper", _HELPER_OF: _owner()}


def labels(name: str, *, slurm: str, detached: bool) -> dict[str, str]:
    return {
        LABEL: name,
        _FORMAT: "1",
        f"{LABEL}.slurm": slurm,
        f"{LABEL}.detached": str(int(detached)),
        f"{LABEL}.owner": _owner(),
        f"{LABEL}.created": str(int(time.time())),
    }


def clusters(client: docker.DockerClient) -> list[Found]:
    """Every cluster of which any part exists, oldest first."""
    ours = {"label": f"{_FORMAT}=1"}
    with engine.explained("list clusters"):
        containers = client.api.containers(all=True, filters=dict(ours))
        volumes = client.api.volumes(filters=dict(ours))["Volumes"] or []
    found: dict[str, Found] = {}
    for part in (*containers, *volumes):
        tags = part["Labels"]
        name = tags[LABEL]
        if name not in found:
            found[name] = Found(
                name,
                slurm=tags[f"{LABEL}.slurm"],
                detached=tags[f"{LABEL}.detached"] == "1",
                owner=tags[f"{LABEL}.owner"],
                created=int(tags[f"{LABEL}.created"]),
            )
        if part.get("State") == "running":
            found[name].running[part["Names"][0].removeprefix(f"/{name}-")] = part["Id"]
    return sorted(found.values(), key=lambda cluster: cluster.created)


def test_of(client: docker.DockerClient, cluster: Found) -> str | None:
    """The test that has the cluster, or had it last."""
    with contextlib.suppress(APIError):  # it belongs to no test, or has just gone
        pieces = client.api.get_archive(next(iter(cluster.running.values())), OWNER)[0]
        with tarfile.open(fileobj=io.BytesIO(b"".join(pieces))) as archive:
            if file := archive.extractfile(archive.getmembers()[0]):
                return file.read().decode(errors="replace")
    return None


def detached(client: docker.DockerClient, name: str | None = None) -> list[Found]:
    """The clusters that are up until `down`, or the one of that name."""
    found = {c.name: c for c in clusters(client) if c.detached and c.running}
    if name is None:
        return list(found.values())
    if name not in found:
        raise UsageError(f"No cluster {name!r} is up. `slurmfault status` lists them.")
    return [found[name]]


def _is_abandoned(cluster: Found) -> bool:
    if cluster.detached and cluster.running:
        return False
    if (has_died := _has_died(cluster.owner)) is not None:
        return has_died
    return not cluster.running and time.time() - cluster.created > _REMOTE_START_SECONDS


def sweep(client: docker.DockerClient) -> None:
    """Remove what runs that died have left. What the engine will not give up waits for the next."""
    for cluster in filter(_is_abandoned, clusters(client)):
        with contextlib.suppress(HostError):
            remove(client, cluster.name)
    with engine.explained("list containers"):
        for helper in client.api.containers(all=True, filters={"label": _HELPER_OF}):
            if _has_died(helper["Labels"][_HELPER_OF]):
                with contextlib.suppress(APIError):
                    remove_container(client, helper["Id"])


def remove_container(client: docker.DockerClient, container: str) -> None:
    """Return once it is gone, even if the engine or another run's sweep was removing it first."""
    with contextlib.suppress(NotFound):
        try:
            client.api.remove_container(container, force=True)
        except APIError as error:
            if error.status_code != _CONFLICT:
                raise
            client.api.wait(container, timeout=round(Deadline().seconds), condition="removed")


def remove(client: docker.DockerClient, name: str) -> None:
    with engine.explained(f"remove {name}"):
        found = client.api.containers(all=True, filters={"label": f"{LABEL}={name}"})
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda container: remove_container(client, container["Id"]), found))
        with contextlib.suppress(NotFound):
            client.api.remove_volume(name)
