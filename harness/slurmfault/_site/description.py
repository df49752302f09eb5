"""A cluster as a value: its hosts, with the daemons and files of each. Boot only carries it out."""

import re
import shlex
from dataclasses import dataclass, replace
from typing import Literal

from slurmfault._base.errors import UsageError
from slurmfault._base.settings import data_directory
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import Daemon, File
from slurmfault._site import accounting, cgroups, daemons, keys, preemption, services, slurm_conf
from slurmfault._site.image import Image, image_of
from slurmfault._site.keys import Settings
from slurmfault._site.nodes import CONTROLLER, LOGIN, NodeGroup
from slurmfault._site.private_tmp import SBCAST
from slurmfault._site.releases import Release
from slurmfault._site.site import Site, node_groups
from slurmfault._site.site_files import SiteFiles

__all__ = ["CONTROLLER", "LOGIN", "Description", "HostDescription", "describe"]

_SLURM_CONF = "/etc/slurm/slurm.conf"
_LUA_FILTER = "/etc/slurm/job_submit.lua"
# Commands start from a copy of a login shell's environment, which a site's profile can change.
_COPY_LOGIN_ENVIRONMENT = "sh /opt/slurmfault/setup/login-env.sh"
_ENABLE_GPUS = "/opt/slurmfault/slurmfault_gpus/enable.sh"


@dataclass(frozen=True, kw_only=True)
class HostDescription:
    name: str
    role: Literal["controller", "login", "node"]
    daemons: tuple[Daemon, ...]
    """In the order in which they start."""
    files: tuple[File, ...]
    setup: tuple[str, ...]
    """Shell commands for root, once the files are in place."""
    gpus: int = 0


@dataclass(frozen=True, kw_only=True)
class Description:
    site: Site
    release: Release
    image: Image
    hosts: tuple[HostDescription, ...]
    settings: Settings
    """Those of slurm.conf, without its nodes and partitions."""
    accounting_names: tuple[accounting.Command, ...]
    """The arguments of each sacctmgr that runs before slurmctld starts."""
    accounting_limits: tuple[accounting.Command, ...]
    """The same, for those that run once it has told the database its kinds of resource."""
    shortened_timers: tuple[slurm_conf.Timer, ...]
    has_cgroups: bool
    """Whether its containers have any, and so a limit on their memory."""
    has_placeholders: bool
    """Whether Slurm also knows of nodes that have no container."""

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(host.name for host in self.hosts if host.role == "node")

    @property
    def users(self) -> tuple[str, ...]:
        return USER, *self.site.users

    @property
    def jobs_have_cgroups(self) -> bool:
        return "cgroup" in self.settings["ProctrackType"]

    @property
    def runs_hooks_as_root(self) -> bool:
        return any(key in self.settings for key in ("Prolog", "Epilog", "HealthCheckProgram"))

    def slurm_conf_from(self, first_job: int) -> File:
        """slurm.conf for a controller that starts anew, and gives no earlier job's id again."""
        text = slurm_conf.slurm_conf(self.site, self.settings | {"FirstJobId": first_job})
        return File(_SLURM_CONF, text.encode())

    def host(self, name: str) -> HostDescription:
        return next(host for host in self.hosts if host.name == name)

    def hosts_of(self, daemon: str) -> dict[str, Daemon]:
        """The hosts that run a daemon, each with its way of starting it."""
        return {h.name: each for h in self.hosts for each in h.daemons if each.name == daemon}


def describe(site: Site, release: Release, cgroup: int) -> Description:
    """Compile a site, for an engine whose containers have that cgroup version, or 0 for none."""
    _require_accounting(site)
    settings, groups = slurm_conf.settings(site, release, cgroup), node_groups(site)
    files = _common_files(site, release, cgroup, settings)
    setup = (_COPY_LOGIN_ENVIRONMENT,) * any(p.startswith("/etc/profile") for p in site.files)
    sshd = (services.SSHD,) * site.ssh
    login = HostDescription(
        name=LOGIN,
        role="login",
        daemons=(daemons.MUNGED, *sshd, *(services.slurmrestd(site, release),) * site.rest),
        files=files + services.SSH_FILES * site.ssh,
        setup=setup + (services.PREPARE_SSHD,) * site.ssh,
    )
    name_server = (services.NAME_SERVER,) * site.dns
    database = (daemons.MARIADBD, daemons.SLURMDBD) * site.accounting
    controller = HostDescription(
        name=CONTROLLER,
        role="controller",
        daemons=(daemons.MUNGED, *name_server, *database, daemons.SLURMCTLD),
        files=files + _controller_files(site),
        setup=setup + (services.MAKE_SSH_KEYS,) * site.ssh,
    )
    nodes = (_node(site, login, g, name) for g in groups if g.is_real for name in g.names)
    return Description(
        site=site,
        release=release,
        image=image_of(site, release),
        hosts=(controller, login, *nodes),
        settings=settings,
        accounting_names=tuple(accounting.names(site)) * site.accounting,
        accounting_limits=tuple(accounting.limits(site)) * site.accounting,
        shortened_timers=tuple(slurm_conf.shortened_timers(site)),
        has_cgroups=bool(cgroup),
        has_placeholders=not all(group.is_real for group in groups),
    )


def _require_accounting(site: Site) -> None:
    has_limits = any(keys.Tables.of(site.qos).values()) or preemption.plugin(site) == "qos"
    if has_limits and not site.accounting:
        raise UsageError("A QOS's limits, and preemption by QOS, need a site with accounting=True.")


def _node(site: Site, login: HostDescription, group: NodeGroup, name: str) -> HostDescription:
    # slurmd takes the host's name up to its first dot for the node's.
    slurmd = replace(daemons.SLURMD, argv=(*daemons.SLURMD.argv, *("-N", name) * ("." in name)))
    simulate = ["sh", _ENABLE_GPUS, name, str(site.gpu_memory_mb), *group.gpu_types]
    return replace(
        login,
        name=name,
        role="node",
        daemons=(daemons.MUNGED, *(d for d in login.daemons if d == services.SSHD), slurmd),
        files=(*login.files, File("/etc/slurm/gres.conf", slurm_conf.gres_conf(group).encode())),
        setup=login.setup + (shlex.join(simulate),) * bool(site.simulate_gpus and group.gpu_types),
        gpus=len(group.gpu_types),
    )


def _common_files(
    site: Site, release: Release, cgroup: int, settings: Settings
) -> tuple[File, ...]:
    own = SiteFiles(site.files).read()
    if site.private_tmp:
        own.setdefault(SBCAST.path, SBCAST)

    def take(path: str) -> bytes:
        return own.pop(path).content if path in own else b""

    limits, plugins = cgroups.parse(take(cgroups.CONF)), "/etc/slurm/plugstack.conf"
    texts = {
        _SLURM_CONF: slurm_conf.slurm_conf(site, settings),
        cgroups.CONF: slurm_conf.cgroup_conf(site, release, cgroup, limits),
        plugins: slurm_conf.plugstack_conf(site) + take(plugins).decode(errors="replace"),
    }
    if "CliFilterPlugins" in settings:
        unfiltered = settings.without("CliFilterPlugins")
        texts[preemption.UNFILTERED_CONF] = slurm_conf.slurm_conf(site, unfiltered)
    if _LUA_FILTER in own:
        own[_LUA_FILTER] = replace(own[_LUA_FILTER], path=preemption.SITE_SUBMIT_FILTER)
        texts[_LUA_FILTER] = preemption.SUBMIT_FILTER
    elif not site.base_image and re.search(r"\blua\b", settings["JobSubmitPlugins"]):
        raise UsageError(f"JobSubmitPlugins=lua needs its script. Give {_LUA_FILTER} in files.")
    return (*own.values(), *(File(path, text.encode()) for path, text in texts.items()))


def _controller_files(site: Site) -> tuple[File, ...]:
    text = (data_directory("cluster") / "config/slurmdbd.conf").read_text()
    text += "".join(f"{line}\n" for line in services.JWT_SETTINGS)
    counts = File("/etc/slurmfault/real-nodes", slurm_conf.real_nodes(site).encode())
    return (counts, *(File("/etc/slurm/slurmdbd.conf", text.encode(), 0o600, "slurm"),) * site.rest)
