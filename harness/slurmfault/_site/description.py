"""A cluster as a value: its hosts, with the daemons and files of each. Boot only carries it out."""

from dataclasses import dataclass
from typing import Literal

from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import Daemon, File
from slurmfault._site import daemons, slurm_conf
from slurmfault._site.image import Image, image_of
from slurmfault._site.releases import Release
from slurmfault._site.site import Site, node_names

CONTROLLER = "slurmctld"
LOGIN = "login"


@dataclass(frozen=True, kw_only=True)
class HostDescription:
    name: str
    role: Literal["controller", "login", "node"]
    daemons: tuple[Daemon, ...]
    """In the order in which they start."""
    files: tuple[File, ...]
    gpus: int = 0


@dataclass(frozen=True, kw_only=True)
class Description:
    site: Site
    release: Release
    image: Image
    hosts: tuple[HostDescription, ...]
    jobs_have_cgroups: bool
    accounting_commands: tuple[tuple[str, ...], ...]
    """The arguments of each sacctmgr that must run before slurmctld starts."""
    shortened_timers: tuple[slurm_conf.Timer, ...]

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(host.name for host in self.hosts if host.role == "node")

    def host(self, name: str) -> HostDescription:
        return next(host for host in self.hosts if host.name == name)


def describe(site: Site, release: Release, cgroup: int) -> Description:
    """Compile a site, for an engine with that cgroup version."""
    settings = slurm_conf.settings(site, release, cgroup)
    texts = slurm_conf.files(site, release, cgroup)
    files = tuple(File(f"/etc/slurm/{name}", text.encode()) for name, text in texts.items())
    accounting = (daemons.MARIADBD, daemons.SLURMDBD) if site.accounting else ()
    controller = (daemons.MUNGED, *accounting, daemons.SLURMCTLD)
    nodes = (
        HostDescription(
            name=name,
            role="node",
            daemons=(daemons.MUNGED, daemons.SLURMD),
            files=files,
            gpus=slurm_conf.gpu_count(site),
        )
        for name in node_names(site)
    )
    return Description(
        site=site,
        release=release,
        image=image_of(site, release),
        hosts=(
            HostDescription(name=CONTROLLER, role="controller", daemons=controller, files=files),
            HostDescription(name=LOGIN, role="login", daemons=(daemons.MUNGED,), files=files),
            *nodes,
        ),
        jobs_have_cgroups="cgroup" in settings["ProctrackType"],
        accounting_commands=tuple(_accounting_commands(site)) if site.accounting else (),
        shortened_timers=tuple(slurm_conf.shortened_timers(site)),
    )


def _accounting_commands(site: Site) -> list[tuple[str, ...]]:
    """Add the site's accounts and QOS to those that the image's database has."""
    stock = Site()
    commands: list[tuple[str, ...]] = []
    if new_accounts := ",".join(name for name in site.accounts if name not in stock.accounts):
        commands.append(("add", "account", f"Names={new_accounts}"))
        commands.append(("add", "user", USER, f"Accounts={new_accounts}"))
    if site.accounts[0] != stock.accounts[0]:
        commands.append(("modify", "user", USER, "set", f"DefaultAccount={site.accounts[0]}"))
    if new_qos := ",".join(name for name in site.qos if name not in stock.qos):
        commands.append(("add", "qos", new_qos))
        allowed = (f"QOS={','.join(site.qos)}", f"DefaultQOS={next(iter(site.qos))}")
        commands.append(("modify", "user", USER, "set", *allowed))
    return commands
