"""Start a cluster."""

import ipaddress
import re
import secrets
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from slurmfault import _software
from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import HostError, SlurmfaultError, UsageError
from slurmfault._hosts import engine, images, inventory
from slurmfault._hosts.containers import Containers
from slurmfault._hosts.host import AgentError, Host
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.requests import (
    Daemon,
    File,
    JoinNetwork,
    Prepare,
    ReadDaemonLogs,
    StartDaemon,
)
from slurmfault._site import daemons, services
from slurmfault._site.description import CONTROLLER, Description
from slurmfault._site.site import Site
from slurmfault._slurm.control import Control

SHARED_CAPACITY = 4 << 30
_NAME_IS_TAKEN = 87  # EUSERS, as Linux numbers it
_KERNEL_MODULES = "fuse veth bridge nf_tables nft_reject_inet"
# From the range that RFC 2544 sets aside for test networks.
_FIRST_ADDRESS = ipaddress.IPv4Address("198.18.0.1")


def start(
    client: engine.Client,
    containers: Containers,
    description: Description,
    detached: bool,
    volumes: Mapping[str, str],
) -> None:
    """Return once every node is idle."""
    site = description.site
    image = images.ensure(client, description.image)
    installed = _software.install(client, image, site)
    inventory.sweep(client)
    hosts, control = containers.hosts, Control(containers.hosts, description)
    addresses = {name: str(_FIRST_ADDRESS + index) for index, name in enumerate(hosts.names)}
    # The kernel counts a user's processes over all containers, so each cluster has its own user.
    uid = 20_000 + secrets.randbelow(40_000)
    keys = [File("/etc/munge/munge.key", secrets.token_bytes(128), 0o400, "munge")]
    jwt_key = File(services.JWT_KEY, secrets.token_hex(32).encode(), 0o600, "slurm")

    def prepare(host: Host) -> None:
        described = description.host(host.name)
        request = Prepare(
            role=described.role,
            addresses=addresses,
            name_server=CONTROLLER if site.dns else None,
            users={name: number for number, name in enumerate(description.users, uid)},
            groups=site.groups,
            files=[*keys, *[jwt_key] * (site.rest and host.name == CONTROLLER), *described.files],
            gpus=described.gpus,
            capacity=SHARED_CAPACITY,
            attribute_cache=site.attribute_cache,
            jobs_have_cgroups=description.jobs_have_cgroups,
            unenforced_memory=None if description.has_cgroups else site.host_memory_mb << 20,
        )
        with _blaming_the_host(), _blaming_the_site(site):
            host.call(request)
        for command in described.setup:
            if (done := host.run(["sh", "-ec", command])).returncode != 0:
                raise SlurmfaultError(f"Cannot set up {host.name}: {done.stderr.strip()}")
        installed.deliver(host)
        # The other hosts have no network yet, which all their daemons but munged need.
        for daemon in described.daemons if host.name == CONTROLLER else [daemons.MUNGED]:
            _start_daemon(host, daemon)
            for arguments in description.accounting_names * (daemon == daemons.SLURMDBD):
                control.sacctmgr(*arguments)

    def join(name: str) -> None:
        with _blaming_the_host():
            hosts[name].call(JoinNetwork())
        for daemon in description.host(name).daemons[1:]:
            _start_daemon(hosts[name], daemon)

    containers.start(
        image, detached=detached, volumes={**installed.volumes, **volumes}, prepare=prepare
    )
    others = [name for name in hosts.names if name != CONTROLLER]
    with ThreadPoolExecutor(len(others)) as pool:
        list(pool.map(join, others))
    _await_idle(control, hosts)
    for arguments in description.accounting_limits:
        control.sacctmgr(*arguments)


def start_again(hosts: Hosts, control: Control, description: Description) -> None:
    """Start the daemons that are not running, and return once every node is idle."""

    def start_all(name: str) -> None:
        for daemon in description.host(name).daemons:
            _start_daemon(hosts[name], daemon)

    start_all(CONTROLLER)
    with ThreadPoolExecutor(len(hosts.names)) as pool:
        list(pool.map(start_all, hosts.names[1:]))
    _await_idle(control, hosts)


def _await_idle(control: Control, hosts: Hosts) -> None:
    """With thousands of nodes and a busy machine, slurmctld may be too slow to answer at first."""
    deadline = Deadline(30)
    while True:
        try:
            return control.await_nodes(hosts.nodes, "idle".__eq__, deadline)
        except SlurmfaultError as error:
            if deadline.passed or not re.search("timed out|Unexpected message", str(error)):
                why = f"The cluster did not start. {error}{_log_ends(hosts)}"
                raise SlurmfaultError(why) from None


@contextmanager
def _blaming_the_host() -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        # A container's first use of a module loads it, unless the engine's machine cannot.
        raise HostError(
            f"A container lacks something that the cluster needs. {error}\n"
            "  It takes a Linux engine that grants SYS_ADMIN and /dev/fuse, which for a rootless "
            "one must have mode 0666; see docs/privileges.md.\n"
            f"  It also takes kernel modules. Run `sudo modprobe -a {_KERNEL_MODULES}` on the "
            "engine's machine; if they are not found after a kernel upgrade, reboot."
        ) from error


@contextmanager
def _blaming_the_site(site: Site) -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        if error.errno == _NAME_IS_TAKEN:
            raise UsageError(
                f"users needs another name: {str(error).rpartition('] ')[2]}."
            ) from None
        # Its message ends in the path that could not be made, or in a folder above that.
        at_fault = str(error).rpartition(": ")[2].strip("'")
        if error.errno and any(f"{path}/".startswith(f"{at_fault}/") for path in site.files):
            raise UsageError(f"One of the site's files cannot be installed. {error}") from None
        raise


def _start_daemon(host: Host, daemon: Daemon) -> None:
    try:
        host.call(StartDaemon(daemon, Deadline().seconds))
    except AgentError as error:
        raise SlurmfaultError(f"The cluster did not start. {error}") from None


def _log_ends(hosts: Hosts) -> str:
    """The end of the log of each daemon that died; if none did, of the two that must agree."""
    replies = hosts.call(hosts.names, ReadDaemonLogs())
    dead = [(host, name) for host, reply in replies.items() for name in reply.dead]
    text = ""
    for host, name in dead[:2] or [(CONTROLLER, "slurmctld"), (hosts.nodes[0], "slurmd")]:
        lines = replies[host].logs[name].splitlines()[-10:]
        text += "\n  ".join([f"\nThe last lines of {name} on {host}:", *lines])
    return text
