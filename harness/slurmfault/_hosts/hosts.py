"""The containers of one cluster, and the volume that they share."""

import ipaddress
import secrets
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import docker
from docker.types import LogConfig, Mount, Ulimit

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_one_of
from slurmfault._hosts import engine, inventory
from slurmfault._hosts.host import Host, Message

CONTROLLER = "slurmctld"
LOGIN = "login"

# As in cluster/agent/paths.py.
USER = "user"
WORK = "/shared/work"
VOLUME = "/srv/cluster"

# The job user's processes over the whole cluster, and all processes of one host. The gap
# between the two keeps the agent and Slurm alive through a fork bomb.
_USER_PROCESSES = 3000
_HOST_PROCESSES = 6000
# From the range that RFC 2544 sets aside for test networks.
_FIRST_ADDRESS = ipaddress.IPv4Address("198.18.0.1")
_SCRATCH = {"/tmp": "1g", "/var/tmp": "64m"}


class Hosts:
    def __init__(self, client: docker.DockerClient, nodes: Iterable[str]) -> None:
        self.name = f"slurmfault-{secrets.token_hex(4)}"
        self.nodes = tuple(nodes)
        self.names = (CONTROLLER, LOGIN, *self.nodes)
        self.addresses = {name: str(_FIRST_ADDRESS + i) for i, name in enumerate(self.names)}
        self.on_event: Callable[[str, Message], None] = lambda host, message: None
        self._client = client
        self._hosts: dict[str, Host] = {}

    def __getitem__(self, name: str) -> Host:
        require_one_of("host", name, self.names)
        return self._hosts[name]

    @property
    def controller(self) -> Host:
        return self._hosts[CONTROLLER]

    def start(
        self,
        image: str,
        *,
        slurm: str,
        memory_mb: int,
        detached: bool,
        volumes: Mapping[str, str],
        prepare: Callable[[Host], None],
    ) -> None:
        """Start all hosts at once, and call `prepare` with each as soon as it runs.

        `volumes` maps named volumes to the paths where they appear, read-only. After a failure,
        `remove` cleans up.
        """
        api = self._client.api
        labels = inventory.labels(self.name, slurm=slurm, detached=detached)
        mounts = [Mount(VOLUME, self.name)]
        mounts += [Mount(path, volume, read_only=True) for volume, path in volumes.items()]

        def start_one(name: str) -> None:
            container = api.create_container(
                image,
                name=f"{self.name}-{name}",
                hostname=name,
                labels=labels,
                # With this the SDK also sets StdinOnce: the agent reads EOF when we go away.
                stdin_open=True,
                use_config_proxy=False,
                network_disabled=True,  # the agents lay their own; see cluster/agent/network.py
                host_config=self._host_config(memory_mb, mounts),
            )["Id"]
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            attached = api.attach_socket(container, params=streams)
            self._hosts[name] = Host(name, attached, lambda *event: self.on_event(*event))
            api.start(container)
            prepare(self._hosts[name])

        with engine.explained("start the cluster"):
            api.create_volume(self.name, labels=labels)
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(start_one, self.names))

    def _host_config(self, memory_mb: int, mounts: list[Mount]) -> Any:
        scratch = {path: f"exec,mode=1777,size={size}" for path, size in _SCRATCH.items()}
        return self._client.api.create_host_config(
            auto_remove=True,
            mounts=mounts,
            tmpfs={"/run": "exec,mode=755,size=512m", **scratch},
            shm_size="256m",
            ipc_mode="private",
            # docs/privileges.md gives the reason for each of these four.
            cap_add=["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"],
            security_opt=["apparmor=unconfined"],
            devices=["/dev/fuse:/dev/fuse:rwm"],
            cgroupns="private",
            # An equal limit on memory plus swap means no swap.
            mem_limit=f"{memory_mb}m",
            memswap_limit=f"{memory_mb}m",
            pids_limit=_HOST_PROCESSES,
            ulimits=[
                Ulimit(name="nproc", soft=_USER_PROCESSES, hard=_USER_PROCESSES),
                Ulimit(name="core", soft=0, hard=0),
            ],
            log_config=LogConfig(type="none"),
        )

    def call(self, names: Iterable[str], do: str, /, **arguments: Any) -> dict[str, Message]:
        """Make one request of several hosts at once."""
        asked = {name: self[name].ask(do, **arguments) for name in names}
        waited = arguments.get("timeout", 0)
        return {name: self[name].result(reply, waited) for name, reply in asked.items()}

    def require_node(self, name: str) -> None:
        if name not in self.nodes:
            raise UsageError(f"{name!r} is no compute node. This site has {', '.join(self.nodes)}.")

    def detach(self) -> None:
        """Leave the hosts running. Until this, even a detached cluster ends with its owner."""
        for host in self._hosts.values():
            host.tell("stay")
            host.disconnect()

    def remove(self) -> None:
        for host in self._hosts.values():
            host.disconnect()
        inventory.remove(self._client, self.name)
