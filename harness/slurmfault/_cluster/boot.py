"""Start a cluster, and bring it back to that state after a test."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

from slurmfault import _software
from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import HostError, SlurmfaultError
from slurmfault._hosts import engine, images, inventory
from slurmfault._hosts.host import AgentError, Host
from slurmfault._hosts.hosts import CONTROLLER, LOGIN, Hosts
from slurmfault._site.site import Site
from slurmfault._slurm import config
from slurmfault._slurm.control import Control
from slurmfault._slurm.records import FINAL_STATES

SHARED_CAPACITY = 4 << 30
# A reset that takes longer than this would be slower than a new cluster.
_RESET_SECONDS = 5
_KERNEL_MODULES = "fuse veth bridge nf_tables nft_reject_inet"


def start(client: engine.Client, hosts: Hosts, site: Site, slurm: str, detached: bool) -> None:
    """Return once every node is idle."""
    image = images.ensure(client, images.of_site(site, slurm))
    installed = _software.install(client, image, site)
    inventory.sweep(client)
    # The kernel counts a user's processes over all containers, so each cluster has its own user.
    identity = {"uid": 20_000 + secrets.randbelow(40_000), "munge_key": secrets.token_hex(64)}
    control = Control(hosts, site)

    def prepare(host: Host) -> None:
        with _blaming_the_host():
            reply = host.call(
                "prepare",
                name=host.name,
                addresses=hosts.addresses,
                gpus=config.gpu_count(site),
                capacity=SHARED_CAPACITY,
                **identity,
            )
        host.call("configure", config=config.files(site, slurm, reply["cgroup"]))
        installed.deliver(host)
        _start_daemon(hosts, [host.name], "munged")
        if host.name == CONTROLLER:
            if site.accounting:
                _start_daemon(hosts, [CONTROLLER], "mariadbd")
                _start_daemon(hosts, [CONTROLLER], "slurmdbd")
                control.register_accounts()
            _start_daemon(hosts, [CONTROLLER], "slurmctld")

    hosts.start(
        image,
        slurm=slurm,
        memory_mb=site.host_memory_mb,
        detached=detached,
        volumes=installed.volumes,
        prepare=prepare,
    )
    with _blaming_the_host():
        hosts.call((LOGIN, *hosts.nodes), "plug_in")
    _start_daemon(hosts, hosts.nodes, "slurmd")
    try:
        control.await_nodes(hosts.nodes, "idle".__eq__, Deadline(30))
    except SlurmfaultError as error:
        raise SlurmfaultError(f"The cluster did not start. {error}{_last_words(hosts)}") from None


@contextmanager
def _blaming_the_host() -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        # A container's first use of a module loads it, unless the engine's machine cannot.
        raise HostError(
            f"A container lacks something that the cluster needs. {error}\n"
            "  It takes a rootful Linux engine that grants SYS_ADMIN and /dev/fuse; "
            "see docs/privileges.md.\n"
            f"  It also takes kernel modules. Run `sudo modprobe -a {_KERNEL_MODULES}` on the "
            "engine's machine; if they are not found after a kernel upgrade, reboot."
        ) from None


def _start_daemon(hosts: Hosts, names: list[str] | tuple[str, ...], daemon: str) -> None:
    try:
        hosts.call(names, "start_daemon", name=daemon, options=[], timeout=Deadline().seconds)
    except AgentError as error:
        raise SlurmfaultError(f"The cluster did not start. {error}") from None


def _last_words(hosts: Hosts) -> str:
    """The end of the log of each daemon that died; if none did, of the two that must agree."""
    replies = hosts.call(hosts.names, "daemon_logs")
    dead = [(host, name) for host, reply in replies.items() for name in reply["dead"]]
    text = ""
    for host, name in dead[:2] or [(CONTROLLER, "slurmctld"), (hosts.nodes[0], "slurmd")]:
        lines = replies[host]["logs"][name].splitlines()[-10:]
        text += "\n  ".join([f"\nThe last lines of {name} on {host}:", *lines])
    return text


def reset(hosts: Hosts, control: Control) -> int:
    """Remove all jobs, processes and files, and return the lowest id that a new job can get.

    Raises if the cluster is not then as good as new.
    """
    deadline = Deadline(_RESET_SECONDS)
    while True:
        # Processes go first: one that lived on could submit another job.
        scrubbed = hosts.call(hosts.names, "scrub", timeout=deadline.remaining)
        if problems := [f"{host}: {p}" for host, r in scrubbed.items() for p in r["problems"]]:
            raise SlurmfaultError("; ".join(problems))
        queue = control.queue()
        left = [record for record in queue if record.state not in FINAL_STATES]
        if not left:
            break
        if deadline.passed:
            raise SlurmfaultError(f"job {left[0].id} is still {left[0].state}")
        if live := {r.id.partition("_")[0] for r in left if r.state != "COMPLETING"}:
            control.run("scancel", "--quiet", *live)
        time.sleep(0.02)
    control.await_nodes(hosts.nodes, "idle".__eq__, deadline)
    if control.site.accounting and queue:
        control.forget_history()
    hosts.controller.call("wipe_shared")
    hosts.controller.call("filesystem", request={"do": "drop_caches", "recount": True})
    hosts.call(hosts.names[1:], "filesystem", request={"do": "drop_caches"})
    return max((record.number for record in queue), default=0) + 1
