"""The containers of one cluster, and the volume that they share."""

import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from docker.types import LogConfig, Mount, Ulimit

from slurmfault._base.deadline import PATIENCE, Deadline
from slurmfault._hosts import engine, inventory
from slurmfault._hosts.attached import Attached
from slurmfault._hosts.host import Host
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.paths import VOLUME
from slurmfault._site.description import Description
from slurmfault._site.site import binds_tasks

# The job user's processes over the whole cluster, and all processes of one host. The gap
# between the two keeps the agent and Slurm alive through a fork bomb.
_USER_PROCESSES = 3000
_HOST_PROCESSES = 6000
_UNCONFINED = ["apparmor=unconfined", "label=disable"]
_SCRATCH = {"/tmp": "1g", "/var/tmp": "64m"}


def allows_user_namespaces(client: engine.Client, image: str) -> bool:
    """Whether a job can be root in one, and mount there. The kernel's settings differ too much."""
    with engine.explained("try a user namespace"):
        container = client.containers.create(
            image,
            entrypoint=["unshare", "--map-root-user", "--mount", "true"],
            user="nobody",
            labels=inventory.helper_labels(),
            network_disabled=True,
            network_mode=engine.NO_NETWORK,
            cap_add=["SYS_ADMIN"],  # the default seccomp filter goes by this
            security_opt=_UNCONFINED,
        )
        try:
            container.start()
            return bool(container.wait()["StatusCode"] == 0)
        finally:
            container.remove(force=True)


class Containers:
    def __init__(self, client: engine.Client, description: Description) -> None:
        self.name = f"slurmfault-{secrets.token_hex(4)}"
        self.hosts = Hosts(description)
        self._client = client
        self._description = description

    def start(
        self,
        image: str,
        *,
        detached: bool,
        volumes: Mapping[str, str],
        prepare: Callable[[Host], None],
    ) -> None:
        """Start all hosts at once, and call `prepare` with each as soon as it runs.

        `volumes` maps named volumes to the paths where they appear, read-only. After a failure,
        `remove` cleans up.
        """
        api = self._client.api
        labels = inventory.labels(
            self.name, slurm=self._description.release.name, detached=detached
        )
        mounts = [Mount(VOLUME, self.name)]
        mounts += [Mount(path, volume, read_only=True) for volume, path in volumes.items()]

        def start_one(name: str) -> None:
            container = api.create_container(
                image,
                name=f"{self.name}-{name}",
                hostname=name,
                labels=labels,
                environment={"SLURMFAULT_PATIENCE": str(Deadline(1.5 * PATIENCE).seconds)},
                # With this the SDK also sets StdinOnce: the agent reads EOF when we go away.
                stdin_open=True,
                use_config_proxy=False,
                network_disabled=True,  # the agents lay their own; see cluster/agent/network.py
                host_config=self._host_config(mounts),
            )["Id"]
            host = self.hosts.connect(name, Attached(self._client, container))
            api.start(container)
            prepare(host)

        with engine.explained("start the cluster"):
            api.create_volume(self.name, labels=labels)
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(start_one, self.hosts.names))

    def _host_config(self, mounts: list[Mount]) -> Any:
        memory = f"{self._description.site.host_memory_mb}m"
        limits: dict[str, Any]
        if self._description.has_cgroups:
            # An equal limit on memory plus swap means no swap.
            limits = {"mem_limit": memory, "memswap_limit": memory, "pids_limit": _HOST_PROCESSES}
        else:
            # The agent watches the memory. Should it be too slow, the kernel kills these first.
            limits = {"oom_score_adj": 1000}
        scratch = {path: f"exec,mode=1777,size={size}" for path, size in _SCRATCH.items()}
        capabilities = ["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"]
        if binds_tasks(self._description.site):
            capabilities.append("SYS_NICE")
        return self._client.api.create_host_config(
            auto_remove=True,
            network_mode=engine.NO_NETWORK,
            mounts=mounts,
            tmpfs={"/run": "exec,mode=755,size=512m", **scratch},
            shm_size=f"{self._description.site.shm_mb}m",
            ipc_mode="private",
            # docs/privileges.md gives the reason for each of these four.
            cap_add=capabilities,
            security_opt=_UNCONFINED,
            devices=["/dev/fuse:/dev/fuse:rwm"],
            cgroupns="private",
            ulimits=[
                Ulimit(name="nproc", soft=_USER_PROCESSES, hard=_USER_PROCESSES),
                Ulimit(name="core", soft=0, hard=0),
            ],
            log_config=LogConfig(type="none"),
            **limits,
        )

    def remove(self) -> None:
        self.hosts.disconnect()
        inventory.remove(self._client, self.name)
